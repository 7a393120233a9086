"""What the passing of time decides. A sweep is a command like any other, so replaying a log needs no clock."""

from collections import defaultdict
from itertools import takewhile

from nightcrew._core import departure
from nightcrew._core.decision import Answer
from nightcrew._core.lease_book import Lease
from nightcrew._core.leases import end_leases
from nightcrew._core.presence import overdue, presence
from nightcrew._core.state import TeamDecision, rule
from nightcrew._protocol import commands as c
from nightcrew._protocol import events as ev

_CHANGES_MAX = 1000


@rule(c.Sweep)
def sweep(d: TeamDecision, command: c.Sweep) -> Answer[bool]:
    """Does one kind of thing, so that no lease is ended twice and the entry stays small. Says if it did anything."""
    for step in (_expire_leases, _log_presence, _reclaim_from_one):
        step(d)
        if d.events:
            break
    return lambda: bool(d.events)


def _expire_leases(d: TeamDecision) -> None:
    book = d.state.leases
    by_holder: defaultdict[str, list[Lease]] = defaultdict(list)
    for _, id in takewhile(lambda due: due[0] <= d.now, book.by_deadline[:_CHANGES_MAX]):
        by_holder[book.live[id].grant.holder].append(book.live[id])
    for leases in by_holder.values():
        end_leases(d, leases, "expired")


def _log_presence(d: TeamDecision) -> None:
    for member in d.state.members.values():
        if member.lifecycle == "active" and not member.is_person and len(d.events) < _CHANGES_MAX:
            now = presence(d.state, member, d.now)
            if now not in (member.logged_presence, "unknown"):
                d.emit(ev.PresenceChanged(member.name, now, member.last_seen))


def _reclaim_from_one(d: TeamDecision) -> None:
    for member in d.state.members.values():
        if member.lifecycle == "dead" and member.untold:
            departure.tell_senders(d, member, "died")
            return
        if (
            member.lifecycle == "active"
            and departure.has_loose_ends(d.state, member)
            and overdue(d.state, member, d.now)
        ):
            departure.free_holdings(d, member, "went offline", crashed=False)
            departure.tell_senders(d, member, "went offline")
            return
