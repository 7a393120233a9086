"""Where things live on NATS. Every part that is filled in here has passed `names.name`."""

HUB = "_hub"  # stands where a team's name would; no team can be called this
HUB_UID = "hub"  # stands where a team's uid would
# Every hub's certificate has this name, and is trusted through that hub's own CA, so any address or tunnel works.
CERTIFICATE_NAME = "hub.nightcrew.invalid"
TERMS_BUCKET = "nightcrew_terms"
ALL_COMMANDS = "nightcrew.*.cmd.*"
ALL_BEATS = "nightcrew.*.beat.*"
ALL_NODES = "$SYS.REQ.SERVER.PING.JSZ"  # Each node answers with the state of its JetStream.
INVITEE = "_invited-"  # No host's name starts like this.


def invitee(nkey: str) -> str:
    """What stands in place of a host's name for the invitation with this public key."""
    return INVITEE + nkey[2:18].lower()


def command(team: str, host: str) -> str:
    return f"nightcrew.{team}.cmd.{host}"


def beat(team: str, host: str) -> str:
    return f"nightcrew.{team}.beat.{host}"


def notice(team: str, host: str) -> str:
    return f"nightcrew.{team}.notice.{host}"


def inbox(host: str) -> str:
    return f"_INBOX.{host}"


def log(team: str, topic: str) -> str:
    return f"nightcrew.{team}.log.{topic}"


def presence(team: str, host: str, beater: str) -> str:
    return f"nightcrew.{team}.presence.{host}.{beater}"


def log_stream(team: str) -> str:
    return f"nightcrew_log_{team}"


def presence_stream(team: str) -> str:
    return f"nightcrew_presence_{team}"


def leases_bucket(team: str) -> str:
    return f"nightcrew_leases_{team}"


def snapshots_bucket(team: str) -> str:
    return f"nightcrew_snapshots_{team}"


def output(team: str, task_uid: str) -> str:
    return f"nightcrew.{team}.output.{task_uid}"


def output_stream(team: str) -> str:
    return f"nightcrew_output_{team}"
