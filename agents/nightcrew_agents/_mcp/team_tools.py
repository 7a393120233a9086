"""The tools for the team, its members and their leases."""

from typing import Literal

from nightcrew._protocol import commands as c
from nightcrew._protocol.times import parse_duration
from nightcrew._protocol.workers import work
from nightcrew_agents._actions.brief import readers_repo
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._mcp.tool import LISTED_MAX, REPLY_BYTES_MAX, Tool, Words, required
from nightcrew_agents._text import for_models
from nightcrew_agents._text.safe import counted
from nightcrew_agents._text.typed_values import words


class Status(Tool):
    """Who you are, what you hold, who is on the team, and what is done, in progress and left. Call it first."""

    read_only = True

    def run(self, context: ActionContext) -> str:
        return for_models.brief(context.client.call(c.GetBrief(since=0)), REPLY_BYTES_MAX, readers_repo(context))


class Lease(Tool):
    """Lease files so that nobody else edits them. `patterns`: paths or globs (* ? ** {a,b}). Taking them again renews.
    `ttl`: such as 30m. release with no patterns frees all of yours. break ends another's lease `id` (lead only)."""

    patterns: Words = []
    """The files, folders or globs to take or release."""
    action: Literal["take", "release", "list", "break"] = "take"
    """What to do."""
    shared: bool = False
    """Let others take shared leases on the same files."""
    ttl: str = ""
    """How long the lease lasts, such as `10m`."""
    reason: str = ""
    """Why the lease is taken or broken, for whoever that affects."""
    id: str = ""
    """For `break`: the lease's id."""

    def run(self, context: ActionContext) -> str:
        client = context.client
        patterns = context.patterns(self.patterns)
        if self.action == "take":
            ttl_ms = parse_duration(self.ttl) if self.ttl else None
            lease = client.call(c.TakeLease(context.repo or "", patterns, self.shared, ttl_ms, self.reason))
            return f"Leased: {for_models.lease_line(lease)}"
        if self.action == "release":
            released = client.call(c.ReleaseLeases(context.repo, patterns))
            return f"Released {counted(len(released.items) + released.remaining, 'lease')}."
        if self.action == "break":
            lease = client.call(c.BreakLease(required(self.id, "id", "break"), self.reason))
            return f"Broke {for_models.lease_line(lease)}"
        leases = client.call(c.ListLeases(limit=LISTED_MAX))
        return for_models.listing(leases, for_models.lease_line, REPLY_BYTES_MAX) or "No leases."


class Agent(Tool):
    """About yourself: rename yourself `to`; set your `roles`; approve_shutdown or reject_shutdown (with `reason`);
    leave the team; rejoin it after your session was shut out."""

    action: Literal["rename", "roles", "approve_shutdown", "reject_shutdown", "leave", "rejoin"]
    """What to do."""
    to: str = ""
    """For `rename`: the new name."""
    roles: Words = []
    """For `roles`: all the roles that the agent is to have."""
    reason: str = ""
    """The reason for an answer to a request to shut down."""

    def run(self, context: ActionContext) -> str:
        if self.action == "rejoin":
            assert isinstance(context.client, AdapterClient)  # Sessions are the adapter's, and unknown to the hub.
            context.client.tell("rejoin")
        command = {
            "rename": c.Rename(self.to),
            "roles": c.SetRoles(words(self.roles)),
            "approve_shutdown": c.AnswerShutdown(True, self.reason),
            "reject_shutdown": c.AnswerShutdown(False, self.reason),
            "leave": c.Leave(),
            "rejoin": c.Heartbeat(),
        }[self.action]
        return f"You are {for_models.agent_line(context.client.call(command))}."


class Team(Tool):
    """list the members. For the lead: ask the agent `member` to shutdown, mark_dead or revive it, hand it the lead,
    pause and resume all claims, or dismiss a worker's report by its `key`."""

    action: Literal["list", "shutdown", "mark_dead", "revive", "lead", "pause", "resume", "dismiss"] = "list"
    """What to do. Every action but `list` is for the lead."""
    member: str = ""
    """The agent that `shutdown`, `mark_dead`, `revive` or `lead` is about."""
    key: str = ""
    """For `dismiss`: the key of the worker's report."""
    reason: str = ""
    """For `shutdown` and `mark_dead`: why."""

    def run(self, context: ActionContext) -> str:
        client, action = context.client, self.action
        if action == "list":
            return for_models.listing(client.call(c.ListAgents()), for_models.agent_line, REPLY_BYTES_MAX)
        if action in ("pause", "resume"):
            team = client.call(c.SetPaused(action == "pause"))
            return f"The team is {'paused' if team.paused else 'running'}."
        if action == "dismiss":
            existed = client.call(work.ClearTrouble(required(self.key, "key", action)))
            return "Dismissed." if existed else "No report has that key."
        member = required(self.member, "member", action)
        if action == "lead":
            return f"The lead is {client.call(c.SetLead(member)).lead}."
        command = {
            "shutdown": c.RequestShutdown(member, self.reason),
            "mark_dead": c.MarkDead(member, self.reason),
            "revive": c.Revive(member),
        }[action]
        return f"Done: {for_models.agent_line(client.call(command))}"
