"""Who is there, and what they are doing.

Silence counts only while the coordinator could have heard. After a takeover, an outage or a sleep of the hub,
`listen_afresh` gives every agent and lease its full time again.
"""

from nightcrew._core.state.team import Member, State
from nightcrew._protocol import views
from nightcrew._protocol.times import instant_or_none

_BEATS_BEFORE_STALE = 4


def beat_interval_ms(state: State) -> int:
    return min(state.settings.stale_after, state.settings.offline_after) // _BEATS_BEFORE_STALE


def listen_afresh(state: State, now: int) -> None:
    state.listening_since = now
    for _, id in list(state.leases.by_deadline):
        lease = state.leases.live[id]
        assert lease.expires_at is not None and lease.ttl_ms is not None
        state.leases.set_deadline(lease, max(lease.expires_at, now + lease.ttl_ms), lease.ttl_ms)


def drop_future_signs_of_life(state: State, now: int) -> None:
    """One that was given while the clock was ahead would keep a dead agent, or its lease, for as long."""
    for member in state.members.values():
        member.last_seen = member.last_seen and min(member.last_seen, now)
        member.progress_at = min(member.progress_at, now)
    for expires_at, id in list(state.leases.by_deadline):
        lease = state.leases.live[id]
        assert lease.ttl_ms is not None
        if expires_at > now + lease.ttl_ms:
            state.leases.set_deadline(lease, now + lease.ttl_ms, lease.ttl_ms)


def silence_ms(state: State, member: Member, now: int) -> int:
    return now - max(member.last_seen or 0, member.revived_at or 0, state.listening_since)


def presence(state: State, member: Member, now: int) -> str:
    if member.lifecycle != "active" or not (member.incarnation or member.is_person):
        return "offline"
    if member.last_seen is None or member.vacant:
        return "unknown"
    settings = state.settings
    if now - member.last_seen < min(settings.stale_after, settings.offline_after):
        return "alive"
    silence = silence_ms(state, member, now)
    heard_lately = member.last_seen >= state.listening_since
    if silence >= settings.offline_after or (member.logged_presence == "offline" and not heard_lately):
        return "offline"
    return "stale" if silence >= settings.stale_after else "unknown"


def on_duty(state: State, now: int) -> list[Member]:
    """The workers that can be counted on, by name. A worker that is outside its hours still counts."""
    workers = (member for member in state.members.values() if member.worker and not member.shutdown_by)
    present = (worker for worker in workers if presence(state, worker, now) != "offline")
    return sorted(present, key=lambda worker: worker.name)


def overdue(state: State, member: Member, now: int) -> bool:
    """Whether an agent has been silent for so long that what it holds goes back to the team."""
    patience = max(state.settings.reclaim_after, state.settings.offline_after)
    return not member.is_person and silence_ms(state, member, now) >= patience


def activity(state: State, member: Member, now: int) -> str:
    if member.lifecycle != "active":
        return "idle"
    reported = member.activity
    if reported == "limited" and member.limited_until is not None and member.limited_until <= now:
        reported = "idle"
    if reported in ("waiting", "limited"):
        return reported
    idle_ms = now - max(member.progress_at, state.listening_since)
    if member.claims and not member.is_person and idle_ms >= state.settings.stuck_after:
        return "stuck"
    return reported or ("working" if member.claims else "idle")


def show_agent(state: State, member: Member, now: int) -> views.Agent:
    doing, how_present = activity(state, member, now), presence(state, member, now)
    why_resting = ""
    if member.duty and how_present == "alive" and doing == "idle":
        why_resting = member.duty.resting
    return views.Agent(
        name=member.name,
        host=member.host,
        runtime=member.runtime,
        roles=list(member.roles),
        presence=how_present,
        activity=doing,
        lifecycle=member.lifecycle,
        last_seen_at=instant_or_none(member.last_seen),
        unread=len(member.unread),
        lead=state.lead == member.name,
        tasks=list(member.claims),
        limited_until_at=instant_or_none(member.limited_until if doing == "limited" else None),
        shutdown_requested_by=member.shutdown_by,
        worker=member.worker,
        spend=member.spend,
        resting=why_resting,
    )
