"""The tools for mail, and for reading and searching what the team has written."""

from typing import Annotated

from msgspec import Meta

from nightcrew._protocol import commands as c, views
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._actions.inbox import read_inbox
from nightcrew_agents._mcp.tool import LISTED_MAX, REPLY_BYTES_MAX, Tool, Words, wait_ms
from nightcrew_agents._text import for_models
from nightcrew_agents._text.authorship import Passage
from nightcrew_agents._text.descriptions import recipient_line
from nightcrew_agents._text.safe import several
from nightcrew_agents._text.typed_values import words


class Send(Tool):
    """Mail teammates. `to`: names, @all, @lead, @ROLE or @RUNTIME. `reply_to`: a message id. `ack` asks for a receipt;
    `quiet` wakes nobody; `allow_dead` stores it for a dead agent. Do not send mail only to thank or confirm."""

    to: Words
    """The recipients, as names or groups."""
    body: str
    """The text of the message."""
    subject: str = ""
    """One line on what the message is about."""
    cc: Words = []
    """Those who get a copy."""
    reply_to: str | None = None
    """The id of a message whose thread this one continues."""
    ack: bool = False
    """Ask each recipient to acknowledge the message."""
    urgent: bool = False
    """Put the message ahead of other mail."""
    quiet: bool = False
    """Wake nobody for the message."""
    allow_dead: bool = False
    """Store the message even for a dead recipient."""

    def run(self, context: ActionContext) -> str:
        command = c.Send(
            words(self.to),
            self.body,
            self.subject,
            cc=words(self.cc),
            reply_to=self.reply_to or None,
            ack=self.ack,
            urgent=self.urgent,
            quiet=self.quiet,
            allow_dead=self.allow_dead,
        )
        sent = context.client.call(command)
        recipients = several([recipient_line(recipient) for recipient in sent.recipients], 10)
        return " ".join([f"Sent {sent.id} to {recipients}.", *sent.warnings])


class Inbox(Tool):
    """Read your unread mail, which marks it read unless `peek`. `wait` (such as 20s, at most 25s) waits for some.
    `ack`: ids of messages to acknowledge."""

    wait: str = ""
    """If there is no mail, how long to wait for some."""
    peek: bool = False
    """Leave the mail unread."""
    ack: Words = []
    """The ids of messages to acknowledge. A call that gives any reads no mail."""

    def run(self, context: ActionContext) -> str:
        if ids := words(self.ack):
            return f"Acknowledged {several([context.client.call(c.Ack(id)).id for id in ids], 20)}."
        reply = "No unread mail."

        def put_in_reply(page: views.Page[views.Message]) -> list[str]:
            nonlocal reply
            if not page.items:
                return []
            reply, shown = for_models.mail(page, REPLY_BYTES_MAX)
            return shown

        read_inbox(context, c.PeekInbox(limit=LISTED_MAX), put_in_reply, peek=self.peek, wait_ms=wait_ms(self.wait))
        return reply


class Read(Tool):
    """Show a task (T1) or a message (M12) in full, from character `offset`. With `thread`, the message's whole
    thread, from message number `offset`."""

    read_only = True
    id: str
    """The id of a task or a message."""
    offset: Annotated[int, Meta(ge=0)] = 0
    """The character to start from, or with `thread` the number of messages to skip."""
    thread: bool = False
    """Show the whole thread that the message is part of."""

    def run(self, context: ActionContext) -> str:
        if not self.id.upper().startswith("M"):
            return for_models.task_in_full(context.client.call(c.ShowTask(self.id)), REPLY_BYTES_MAX, self.offset)
        if not self.thread:
            message = context.client.call(c.ShowMessage(self.id))
            body = [Passage(message.body, message.from_person)]
            return for_models.long_text(
                message.id, for_models.message_head(message), body, REPLY_BYTES_MAX, self.offset
            )
        messages = list(context.client.read_all(c.ReadThread(self.id)))[self.offset :]
        reply, shown = for_models.mail(views.Page(messages), REPLY_BYTES_MAX - 100, more=None)
        if left := len(messages) - len(shown):
            reply += f"\n\n{left} more: read again with offset={self.offset + len(shown)}."
        return reply


class Search(Tool):
    """Search all past mail, tasks and notes for every one of these words, newest first."""

    read_only = True
    query: str
    """The words that every match must have."""

    def run(self, context: ActionContext) -> str:
        def line(hit: views.Hit) -> str:
            return f"{hit.id} {hit.kind} by {hit.by}, {hit.written_at:%Y-%m-%d}: {for_models.quote(hit.snippet, 200)}"

        hits = context.client.call(c.Search(self.query, limit=30))
        return for_models.listing(hits, line, REPLY_BYTES_MAX, ": add words to narrow it") or "Nothing matches."
