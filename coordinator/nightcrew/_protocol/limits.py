"""Every bound, with its reason. Sizes count bytes as encoded in JSON."""

KB = 1024

# NATS closes a connection for good when one publish passes 1 MB, so nothing that we send comes near it.
WIRE_BYTES_MAX = 768 * KB
# One command's events. The rest of an entry is left for its envelope and its result.
EVENTS_BYTES_MAX = 640 * KB
# A page of a list ends with the first item that would pass this. One item alone always fits on the wire.
PAGE_BYTES_MAX = 512 * KB

# 256 KB of ordinary text fits, with room for its escaped quotes and line breaks.
BODY_BYTES_MAX = 384 * KB
NOTE_BYTES_MAX = 32 * KB  # also a summary or a reason
LINE_BYTES_MAX = 1 * KB  # a title, a subject, a branch, a search
NAME_LENGTH_MAX = 64
REQUEST_ID_LENGTH_MAX = 128
# A task is shown with people's notes and then the newest others, up to this size; the log has them all.
NOTES_SHOWN_BYTES_MAX = 64 * KB
# A question's offered answers become buttons. A task is shown with all its assumptions, so those are few and short.
OPTIONS_MAX = 8
OPTION_BYTES_MAX = KB // 4
ASSUMED_BYTES_MAX = KB // 2
ASSUMPTIONS_MAX = 8

# What workers' runs print is kept beside the log, and the oldest goes first. A claim past its limit sends only its end.
OUTPUT_BATCH_BYTES_MAX = 64 * KB
OUTPUT_CLAIM_BYTES_MAX = 4 * 1024 * KB
OUTPUT_BYTES_MAX = 128 * 1024 * KB  # for a team
OUTPUT_KEPT_MS = 7 * 24 * 3600 * 1000

PATTERNS_MAX = 1000  # in one request
PATTERN_BYTES_MAX = 1 * KB
PATTERNS_BYTES_MAX = 128 * KB
# Everybody's requests are compared with what is held, so these bound what one pattern can cost the others.
PATTERN_WILDCARDS_MAX = 16
PATTERN_EXPANSIONS_MAX = 64  # `{a,b}/{c,d}` has four
PATTERNS_EXPANSIONS_MAX = 2048  # in one request
# The work of comparing patterns for one command, which holds up its team. A step is about a microsecond.
PATTERN_STEPS_MAX = 250_000
# To count the ready tasks, a brief or a scrape compares no more than this many of them with the leases.
GLANCE_TASKS_MAX = 500
# A team's state is saved once this many events have been logged since it last was. A start replays only those.
SNAPSHOT_EVENTS = 2000

TEAMS_MAX = 500
HOSTS_MAX = 500  # with the open invitations
MEMBERS_MAX = 5000
ROLES_MAX = 32
RECIPIENTS_MAX = 2000
DEPENDENCIES_MAX = 1000
TROUBLES_MAX = 1000
PLAN_TASKS_MAX = 10_000
PLAN_ITEMS_MAX = 40_000  # with its groups, and the earlier tasks that it ends
PLAN_PAGE_TASKS_MAX = 500
PLANS_BYTES_MAX = 64 * 1024 * KB  # of all that a team has staged and scheduled, which is kept in memory
PLAN_STAGED_MS = 10 * 60 * 1000  # A plan whose sender has gone silent is then forgotten.
DRAFT_BYTES_MAX = 128 * KB  # the plan that a run hands in; a person is to read all of it
SCHEDULES_MAX = 100
SCHEDULE_EVERY_MS_MIN = 1000
# An agent's death frees all its claims and leases in one entry, so both are bounded for each agent.
CLAIMS_MAX = 200
LEASES_MAX = 10_000

# Tasks that runs add run unasked for this many generations. Later generations wait for a person.
GENERATIONS_MAX = 5
# Five generations of ten tasks each would be 111,110. So one task's descendants after the first are bounded too.
DESCENDANTS_MAX = 100

# Mail stops waking agents after this many messages back and forth with no work done, until a pause this long.
RALLY_MAX = 12
RALLY_PAUSE_MS = 3600 * 1000

DURATION_MS_MAX = 366 * 24 * 3600 * 1000
LEASE_TTL_MS_DEFAULT = 30 * 60 * 1000
INVITATION_TTL_MS_DEFAULT = 3600 * 1000
# For this long after its expiry an invitation can still log in, to be told that it is used or expired.
INVITATION_KEPT_MS = 7 * 24 * 3600 * 1000

# A command's id is remembered for a day, or until this many later commands have been logged.
RECEIPT_WINDOW_MS = 24 * 3600 * 1000
RECEIPTS_MAX = 200_000

# A jump of the hub's clock enters its time only when it has lasted this long.
CLOCK_JUMP_LASTS_MS = 60 * 1000
# A log that is less far ahead of the clock than this catches up within the hour, and nobody is troubled with it.
CLOCK_AHEAD_MS_MAX = 5 * 60 * 1000

# Writes stop while this much of the hub's disk is still free, so that the term can be renewed and reads answered.
DISK_FREE_BYTES_MIN = 16 * 1024 * KB

# A client gives up quickly when no broker accepts a connection, and otherwise outlasts a broker's election.
CONNECT_PATIENCE_S = 2.0
RETRY_PATIENCE_S = 20.0

# A host that asked to watch is sent notices for this long. A waiting client also asks again every LOOK_AGAIN_S,
# in case a notice was lost.
WATCH_MS = 30_000
LOOK_AGAIN_S = 5.0
