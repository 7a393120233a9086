"""What clients were told, read against the final log. It is pure, and uses none of the product's code.

A log is its entries in order, as plain JSON (docs/internals/format.md).
Each check gives a line for each thing that it finds.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

_TEXT_FIELD = {"message_sent": "body", "task_added": "title", "task_noted": "text"}
_ENDED_BY_HOLDER = ("task_completed", "task_released", "task_failed")
_TAKEN_AWAY = ("task_reclaimed", "task_cancelled")


class Verdict(NamedTuple):
    lost: list[str]
    doubled: list[str]
    two_holders: list[str]
    late_accepted: list[str]
    without_quorum: list[str]
    refused_but_stored: list[str]
    stale_reads: list[str]


def check(calls, log, faults=()):
    holdings = Holdings(log)
    return Verdict(
        lost=_lost(calls, log),
        doubled=_doubled(log),
        two_holders=list((_granted_to_two(calls) | holdings.shared).values()),
        late_accepted=list((_late_and_acknowledged(calls, holdings) | holdings.late).values()),
        without_quorum=[
            f"{call.id} was begun and acknowledged during {fault.kind}"
            for call, fault in begun_without_quorum(calls, faults)
            if call.effect and call.ended < fault.lifted
        ],
        refused_but_stored=_refused_but_stored(calls, log),
        stale_reads=_stale_with_no_rival(calls, faults),
    )


def late_attempts(calls, log):
    """The writes of agents whose grant something else had ended."""
    return _late(calls, Holdings(log))


def begun_without_quorum(calls, faults):
    outages = [fault for fault in faults if fault.breaks_quorum]
    return [(call, fault) for fault in outages for call in calls if fault.applied < call.began < fault.lifted]


def _records(log):
    return (record for entry in log for record in entry["commands"])


def _events(log):
    return ((record["id"], event) for record in _records(log) for event in record["events"])


class Holdings:
    """Who held each task and each file, event by event. The load leases plain paths, all exclusively."""

    def __init__(self, log):
        self.shared = {}  # by the later grant
        self.late = {}  # by request id
        self.ended_by = {}  # by grant: a request id
        self._live = defaultdict(dict)  # by task or path: each grant's holder
        self._paths = {}  # by lease
        for id, event in _events(log):
            self._apply(id, event)

    def _apply(self, id, event):
        kind = event["type"]
        if kind == "task_claimed":
            self._grant(event["task"], event["epoch"], event["name"])
        if kind in ("task_claimed", "lease_taken") and (lease := event.get("lease")):
            self._paths[lease["id"]] = lease["patterns"]
            for path in lease["patterns"]:
                self._grant(path, lease["id"], lease["holder"])
        elif kind in _ENDED_BY_HOLDER + _TAKEN_AWAY:
            held = self._live.pop(event["task"], {})
            self.ended_by |= dict.fromkeys(held, id)
            if kind in _ENDED_BY_HOLDER and event["name"] not in held.values():
                self.late[id] = f"{id}: {kind} by {event['name']}, who did not hold {event['task']}"
        elif kind == "leases_ended":
            for lease in event["ids"]:
                for path in self._paths.get(lease, ["?"]):
                    holder = self._live[path].pop(f"{path}#{lease}", None)
                    self.ended_by.setdefault(f"{path}#{lease}", id)
                    if event["why"] == "released" and holder != event["name"]:
                        self.late[id] = f"{id}: {lease} released by {event['name']}, who did not hold it"

    def _grant(self, thing, number, holder):
        grant = f"{thing}#{number}"
        live = self._live[thing]
        if others := set(live.values()) - {holder}:
            self.shared[grant] = f"{grant} went to {holder} while {', '.join(sorted(others))} held {thing}"
        live[grant] = holder


def _contains(wanted, found):
    """Whether `found` has every field of `wanted`, at any depth, with the same value."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(_contains(value, found.get(key)) for key, value in wanted.items())
    return wanted == found


def _lost(calls, log):
    events = defaultdict(list)
    for id, event in _events(log):
        events[id].append(event)
    return [
        f"{call.id}: {call.agent} was told of {call.effect}"
        for call in calls
        if call.effect and not any(_contains(call.effect, event) for event in events[call.id])
    ]


def _doubled(log):
    """Counts request ids, and texts too, in case a retry was given a new id on its way."""
    ids = Counter(record["id"] for record in _records(log))
    not_notices = (event for _, event in _events(log) if event.get("kind", "mail") == "mail")
    texts = Counter(event[_TEXT_FIELD[event["type"]]] for event in not_notices if event["type"] in _TEXT_FIELD)
    return [f"{id} took effect {times} times" for id, times in (ids | texts).items() if times > 1]


def _refused_but_stored(calls, log):
    stored = {record["id"] for record in _records(log)}
    refused = (call for call in calls if call.outcome not in ("ok", "unknown"))
    return [f"{call.id}: {call.op} was refused as {call.outcome}" for call in refused if call.id in stored]


def _granted_to_two(calls):
    """Judged by the answers alone. A grant was surely held from its answer until its giving up was begun."""
    found = {}
    owners = {}
    spans = defaultdict(list)
    given_up = {(call.agent, call.gives_up): call.began for call in calls if call.gives_up and call.outcome == "ok"}
    for call in (call for call in calls if call.granted):
        if (owner := owners.setdefault(call.granted, call.agent)) != call.agent:
            found[call.granted] = f"{call.granted} was given to both {owner} and {call.agent}"
        until = given_up.get((call.agent, call.granted), call.ended)
        spans[call.granted.partition("#")[0]].append((call, until))
    for held in spans.values():
        holding = []
        for call, until in sorted(held, key=lambda span: span[0].ended):
            holding = [(other, end) for other, end in holding if end > call.ended]
            for other, end in holding:
                # An answer that was slow to arrive may be of a grant that had ended before the other began.
                if other.agent != call.agent and (until > call.ended or other.ended < call.began < call.ended < end):
                    found[call.granted] = (
                        f"{call.agent} was given {call.granted} while {other.agent} had {other.granted}"
                    )
            holding.append((call, until))
    return found


def _late(calls, holdings):
    return [call for call in calls if call.gives_up and holdings.ended_by.get(call.gives_up, call.id) != call.id]


def _late_and_acknowledged(calls, holdings):
    return {
        call.id: f"{call.id}: {call.op} by {call.agent} was acknowledged after {call.gives_up} had ended"
        for call in _late(calls, holdings)
        if call.outcome == "ok"
    }


def _stale_with_no_rival(calls, faults):
    """The fence guards writes alone, so a coordinator that was altered to ignore the term may answer with old state."""
    rivals = [fault for fault in faults if fault.kind == "rival coordinator"]
    return [
        f"{call.id}: {call.agent} was shown mail that it had read"
        for call in calls
        if call.after_a_stale_read and not any(rival.began < call.began < rival.recovered for rival in rivals)
    ]
