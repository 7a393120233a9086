"""Who may invite and revoke whom, in the core alone."""

import os

import pytest

from nightcrew._core.engine.ledger import Batch, Ledger, Submission
from nightcrew._core.hub.hosts import HubState
from nightcrew._core.hub.machine import HUB
from nightcrew._hub import keys
from nightcrew._protocol import clocks, commands as c, limits, subjects
from nightcrew._protocol.wire import Actor
from tests.core.world import COORDINATOR


def key():
    return keys.public_key(keys.new_seed())


class Hub:
    """box is pat's, and the hub. narrow is sam's, and may use only the team shop."""

    def __init__(self):
        self.ledger, self.entries, self.now = Ledger(HUB, HubState()), [], 1000
        self.state = self.ledger.state
        self.offer(COORDINATOR, c.FoundHub("box", "pat", key()))
        self("box", c.CreateTeam("shop"))
        self.accept(self.invite("box", "narrow", person="sam", teams=("shop",)))

    def offer(self, caller, command):
        batch = Batch(self.ledger, self.now)
        outcome = batch.offer(Submission(os.urandom(8).hex(), 2**47, caller, command, os.urandom(8).hex()))
        if batch.records:
            batch.committed()
            self.entries.append(batch.entry("writer"))
        return getattr(outcome, "code", None) or outcome.result

    def __call__(self, host, command, actor=None):
        """The answer, or the code of the refusal."""
        return self.offer(self.state.caller(host, actor), command)

    def invite(self, by, host, **options):
        nkey = key()
        assert self(by, c.Invite(host, nkey, **options)).status == "invited"
        return subjects.invitee(nkey)

    def accept(self, invitee, nkey=None):
        return self(invitee, c.AcceptInvitation(nkey or key()))


@pytest.fixture
def rules():
    hub = Hub()
    yield hub
    replayed = Ledger(HUB, HubState())
    for seq, entry in enumerate(hub.entries, 1):
        replayed.fold(seq, entry)
    assert replayed == hub.ledger


def test_only_a_person_invites_or_revokes(rules):
    for command in (c.Invite("new", key()), c.RevokeHost("narrow")):
        assert rules("box", command, Actor("ada", "1")) == "forbidden"


def test_a_host_hands_on_no_more_than_it_has(rules):
    joined = rules.accept(rules.invite("narrow", "spare"))
    assert (joined.person, joined.teams) == ("sam", ("shop",))
    rules.accept(rules.invite("box", "wide"))
    rules.accept(rules.invite("box", "elsewhere", person="sam", teams=("default",)))
    rules.invite("box", "awaited")
    for command in (
        c.Invite("new", key(), teams=("shop", "default")),
        c.Invite("new", key(), person="pat"),
        c.Invite("awaited", key()),
        *map(c.RevokeHost, ("wide", "elsewhere", "awaited", "box", "narrow")),
    ):
        assert rules("narrow", command) == "forbidden", command
    assert rules("wide", c.RevokeHost("box")) == rules("box", c.RevokeHost("box")) == "forbidden"
    assert "elsewhere" not in [host.name for host in rules("narrow", c.ListHosts())]
    assert rules("narrow", c.RevokeHost("spare")).status == "revoked"


def test_bad_invitations_are_refused(rules):
    good = key()
    for command, code in (
        (c.Invite("Narrow", good), "name_taken"),
        (c.Invite("a.>", good), "invalid_name"),
        (c.Invite("new", good, person="nightcrew"), "invalid_name"),
        (c.Invite("new", good, teams=("shpo",)), "unknown_team"),
        (c.Invite("new", good, ttl_ms=0), "bad_usage"),
        (c.RevokeHost("new"), "unknown_host"),
    ):
        assert rules("box", command) == code


def test_no_key_that_would_break_the_brokers_configuration_is_stored(rules):
    invitee, good = rules.invite("box", "new"), key()
    mangled = good[:9] + ("A" if good[9] != "A" else "B") + good[10:]
    for bad in (mangled, '" }', keys.new_seed(), rules.state.hosts["box"].nkey):
        assert rules("box", c.Invite("other", bad)) in ("bad_usage", "forbidden")
        assert rules.accept(invitee, bad) in ("bad_usage", "forbidden")
    assert rules.accept(invitee).name == "new"


def test_an_invitation_admits_one_key_for_as_long_as_that_host_stands(rules):
    invitee, mine = rules.invite("box", "new"), key()
    first = rules.accept(invitee, mine)
    rules.now += 2 * limits.INVITATION_TTL_MS_DEFAULT
    assert rules.accept(invitee, mine) == first
    assert rules.accept(invitee) == "invitation_used"
    rules("box", c.RevokeHost("new"))
    assert rules.accept(invitee, mine) == "invitation_used"
    assert rules.accept(rules.invite("box", "new"), mine) == "forbidden"
    assert invitee in rules.state.logins(rules.now)
    assert set(rules.state.logins(rules.now + 2 * limits.INVITATION_KEPT_MS)) == {"box", "narrow"}


def test_an_invitation_ends_when_replaced_or_revoked_or_with_its_giver(rules):
    replaced, revoked = rules.invite("box", "a"), rules.invite("box", "b")
    orphan, newer = rules.invite("narrow", "c"), rules.invite("box", "a")
    waiting = rules.state.caller("narrow", None)
    rules("box", c.RevokeHost("b"))
    rules("box", c.RevokeHost("narrow"))
    assert {rules.accept(invitee) for invitee in (replaced, revoked, orphan)} == {"invitation_withdrawn"}
    assert rules.offer(waiting, c.Invite("late", key())) == "forbidden"
    assert rules.accept(newer).name == "a"


def test_only_a_host_of_every_team_resets_the_clock_and_an_invitation_then_keeps_its_length():
    hub = Hub()
    assert (hub("narrow", clocks.ResetClock()), hub("box", clocks.ResetClock())) == ("forbidden", None)
    hub.now += 10**9
    invited = hub.invite("box", "laptop", ttl_ms=60_000)
    hub.offer(COORDINATOR, clocks.SetHubClockBack(2000))
    assert (hub.ledger.at, hub.state.invitations[invited].expires_at) == (2000, 62_000)
