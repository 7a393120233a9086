"""`nightcrew notify`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nightcrew._host.home import Home
from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import Group, Invocation
from nightcrew_agents._hub_client.adapter_client import connect
from nightcrew_agents._phone.settings import (
    PhoneSettings,
    forget_phone,
    phone_settings,
    save_phone_settings,
)
from nightcrew_agents._terminal.output import say

_HOW_TO_SET = "Set one with `nightcrew notify set COMMAND`, or a phone with `nightcrew notify set --ntfy URL`."


def _as_json(command: str | None, phone: PhoneSettings | None) -> dict[str, Any]:
    """The topic and the token are secrets, and are never shown."""
    if phone is None:
        return {"notify": command}
    ntfy = {"server": phone.server, "has_token": bool(phone.token), "summary": phone.summary_at, "zone": phone.zone}
    return {"notify": command, "ntfy": ntfy}


def _describe_phone(phone: PhoneSettings) -> str:
    zone = f" in {phone.zone}" if phone.zone else ""
    summary = f"a summary at {phone.summary_at}{zone}" if phone.summary_at else "no summary"
    where = f"Its name is in {Home.current().phone_file}."
    return f"ntfy: a topic on {phone.server}, with {'a' if phone.token else 'no'} token, and {summary}. {where}"


def _read_token(file: str) -> str:
    if file == "-" and sys.stdin and sys.stdin.isatty():
        import getpass

        return getpass.getpass("The ntfy token: ")
    try:
        return text_or_stdin(file) if file == "-" else Path(file).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, ValueError, RuntimeError):  # The name is not repeated, in case it is the token itself.
        hint = "Give a file that holds the token, or - to be asked for it. The token itself would show in `ps`."
        raise Refused("bad_usage", "The file of --token-file cannot be read.", hint) from None


def _set_phone(cli: Invocation, address: str | None, token_file: str | None, summary_at: str | None) -> None:
    import asyncio

    from nightcrew_agents._phone.checking import check_topic
    from nightcrew_agents._phone.choosing import changed_settings

    home = Home.current()
    token = None if token_file is None else _read_token(token_file)
    phone = changed_settings(phone_settings(home), address and text_or_stdin(address), token, summary_at, cli.out.tz)
    if address is not None or token is not None:
        for warning in asyncio.run(check_topic(home, phone)):
            say(f"Warning: {warning}")
    save_phone_settings(home, phone)


def set_(
    cli: Invocation,
    command: Annotated[str | None, Argument(metavar="COMMAND", help="A shell command, in quotes.")] = None,
    ntfy: Annotated[
        str | None, Option(metavar="URL", help="Send to a phone through this ntfy topic. - reads it from stdin.")
    ] = None,
    token_file: Annotated[
        str | None, Option(metavar="FILE", help="The ntfy server's access token is in this file. - asks for it.")
    ] = None,
    summary_at: Annotated[
        str | None, Option(metavar="TIME", help="When the phone gets the day's summary, or `off`. At first, 08:00.")
    ] = None,
) -> None:
    """For each new thing that needs you, run a command with JSON on stdin, or send it to a phone with buttons.

    See docs/reference/gates.md#the-notify-command and docs/reference/phone.md.
    """
    from nightcrew_agents._execution.notify_command import notify_command, set_notify_command

    is_for_a_phone = (ntfy, token_file, summary_at) != (None, None, None)
    if command is None and not is_for_a_phone:
        raise Refused("bad_usage", "There is nothing to set.", "Give a COMMAND, or --ntfy URL.")
    if command is not None and not command.strip():
        raise Refused("bad_usage", "The command is empty.", "Give one, or run `nightcrew notify clear`.")
    cli.refuse_agents("change how you are notified")
    home = Home.current()
    if is_for_a_phone:
        _set_phone(cli, ntfy, token_file, summary_at)
    if command is not None:
        set_notify_command(home, command)
    try:
        connect(home).close()  # Starts the adapter, which does the notifying.
    except (Refused, Unreachable) as error:
        say(f"Warning: nothing runs it yet. {error.message} {error.hint}")
    text = "Set. Subscribe to the topic in the ntfy app, and then" if ntfy else "Set."
    answer = _as_json(command or notify_command(home), phone_settings(home))
    cli.out.answer(answer, f"{text} `nightcrew notify test` tries it.")


def show(cli: Invocation) -> None:
    """Show the notify command, and the phone's settings.

    The JSON has `notify`, and `ntfy` if a topic is set.
    """
    from nightcrew_agents._execution.notify_command import notify_command

    command, phone = notify_command(Home.current()), phone_settings(Home.current())
    text = "\n".join(filter(None, (command, _describe_phone(phone) if phone else None)))
    cli.out.answer(_as_json(command, phone), text or f"There is no notify command. {_HOW_TO_SET}")


def clear(
    cli: Invocation,
    only_ntfy: Annotated[bool, Option("--ntfy", help="Only stop sending to the phone.")] = False,
    only_command: Annotated[bool, Option("--command", help="Only stop running the command.")] = False,
) -> None:
    """Stop running the notify command, and sending to the phone. Buttons that were sent no longer work."""
    from nightcrew_agents._execution.notify_command import notify_command, set_notify_command

    cli.refuse_agents("change how you are notified")
    home = Home.current()
    if only_ntfy or not only_command:
        forget_phone(home)
    if only_command or not only_ntfy:
        set_notify_command(home, None)
    cli.out.answer(_as_json(notify_command(home), phone_settings(home)), "Cleared.")


def test(cli: Invocation) -> None:
    """Run the notify command once, on an example, and send the phone a test."""
    import asyncio

    from nightcrew_agents._execution.notify_command import notify_command, run_notify

    home = Home.current()
    command, phone = notify_command(home), phone_settings(home)
    if command is None and phone is None:
        raise Refused("notify_failed", "There is no notify command.", _HOW_TO_SET)
    lines = []
    if phone:
        from nightcrew_agents._phone.checking import send_test

        asyncio.run(send_test(home, phone, cli.team))
        lines.append(f"{phone.server} took a notification, and lets buttons answer. Look at your phone.")
    if command:
        text = "This is a test of the notify command."
        example = views.Concern(kind="test", text=text, hint="nightcrew brief", key="test")
        asyncio.run(run_notify(home, command, cli.team, example))
        lines.append("The notify command ran, and exited with 0.")
    cli.out.answer(_as_json(command, phone), "\n".join(lines))


GROUP = Group(
    "Have this machine run a command, or tell your phone, when something needs you.",
    {"set": set_, "show": show, "clear": clear, "test": test},
)
