"""Sending and reading mail."""

from typing import Annotated

from typer import Argument, Option

from nightcrew._protocol import commands as c, views
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import TABLE_ROWS, Invocation, WriteInvocation
from nightcrew_agents._text.descriptions import recipient_line
from nightcrew_agents._text.safe import several
from nightcrew_agents._text.typed_values import duration, words

MessageId = Annotated[str, Argument(metavar="ID", help="A message's id, such as M12.")]


def send(
    cli: WriteInvocation,
    to: Annotated[str, Argument(metavar="TO[,TO]", help="A name, @all, @lead, @ROLE or @RUNTIME.")],
    body: Annotated[str, Argument(metavar="BODY", help="The text, or `-` to read it from stdin.")],
    subject: Annotated[str, Option(metavar="TEXT", help="One line on what it is about.", show_default=False)] = "",
    cc: Annotated[list[str] | None, Option(metavar="TO", help="Send a copy. Repeatable.")] = None,
    reply_to: Annotated[str | None, Option(metavar="ID", help="Continue that message's thread.")] = None,
    ack: Annotated[bool, Option("--ack", help="Ask each recipient to acknowledge it.")] = False,
    urgent: Annotated[bool, Option("--urgent", help="Put it ahead of other mail.")] = False,
    quiet: Annotated[bool, Option("--quiet", help="Wake nobody for it.")] = False,
    allow_dead: Annotated[bool, Option("--allow-dead", help="Store it even for a dead recipient.")] = False,
) -> None:
    """Send mail to teammates.

    The JSON has `id`, `thread`, `recipients`, `skipped` and `warnings`.

    See docs/reference/rules.md#mail.
    """
    command = c.Send(
        words(to),
        text_or_stdin(body),
        subject,
        cc=words(cc),
        reply_to=reply_to,
        ack=ack,
        urgent=urgent,
        quiet=quiet,
        allow_dead=allow_dead,
    )
    sent = cli.write(command)
    text = f"Sent {sent.id} to {several([recipient_line(recipient) for recipient in sent.recipients], 10)}."
    cli.out.answer(sent, "\n".join([text, *sent.warnings]))


def inbox(
    cli: Invocation,
    peek: Annotated[bool, Option("--peek", help="Leave it unread.")] = False,
    wait: Annotated[str | None, Option(metavar="DURATION", help="If there is none, wait this long for some.")] = None,
) -> None:
    """Read unread mail, urgent first. Only what is shown is marked read.

    It shows a screenful of whole messages, or all of them with --json. A wait that ends with no mail exits 0.

    Mail is marked read after it has been printed, so the command is safe to repeat. If marking fails, it warns on
    stderr and exits 0, and the mail is shown again next time.
    """
    from nightcrew_agents._actions.inbox import read_inbox

    def show(page: views.Page[views.Message]) -> list[str]:
        shown = _show_all_as_json(cli, page) if cli.out.as_json else _show_screenful(cli, page, peek=peek)
        return [message.id for message in shown]

    read_inbox(cli.context, c.PeekInbox(), show, peek=peek, wait_ms=duration(wait) or 0)


def _show_all_as_json(cli: Invocation, page: views.Page[views.Message]) -> list[views.Message]:
    messages = list(page.items)
    if page.cursor and page.remaining:
        messages += cli.client.read_all(c.PeekInbox(page.cursor))
    cli.out.json(messages)
    return messages


def _show_screenful(cli: Invocation, page: views.Page[views.Message], *, peek: bool) -> list[views.Message]:
    from nightcrew_agents._terminal import cards

    with cli.canvas() as canvas:
        count = cards.screenful(canvas, page.items)
        advice = "--json shows them all" if peek else "still unread; run `nightcrew inbox` again"
        canvas.more(len(page.items) - count + page.remaining, advice)
    return page.items[:count]


def ack(cli: WriteInvocation, id: MessageId) -> None:
    """Acknowledge a message."""
    message = cli.write(c.Ack(id))
    cli.out.answer(message, f"Acknowledged {message.id} from {message.sender}.")


def thread(cli: Invocation, id: MessageId) -> None:
    """Show the whole conversation that a message is part of."""
    if cli.out.as_json:
        return cli.out.json(list(cli.client.read_all(c.ReadThread(id))))
    from nightcrew_agents._terminal import cards

    page = cli.client.call(c.ReadThread(id, limit=TABLE_ROWS))
    with cli.canvas() as canvas:
        for message in page.items:
            canvas.add(*cards.message(canvas, message))
        return canvas.more(page.remaining, "--json shows them all")
