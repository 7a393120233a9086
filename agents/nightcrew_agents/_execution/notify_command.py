"""The notify command: where this machine keeps it, and running it once. No repository or teammate can set it."""

from difflib import get_close_matches
from pathlib import Path

import msgspec

from nightcrew._host.daemons import plain_environment
from nightcrew._host.home import Home, write_file
from nightcrew._host.toml_text import parse_toml, walk
from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.children import run_child

_TIMEOUT_S = 30


def settings_file(home: Home) -> Path:
    return home.root / "settings.toml"


def _unreadable(home: Home, fault: object) -> Refused:
    message = f"{settings_file(home)} cannot be read: {str(fault).rstrip('.')}."
    return Refused("bad_config", message, 'Save it as UTF-8, with a line like `notify = "COMMAND"`.')


def _settings_text(home: Home) -> str:
    """The settings file's text, checked to be TOML. Empty if there is no such file."""
    try:
        text = settings_file(home).read_text(encoding="utf-8-sig")
        parse_toml(text)
    except FileNotFoundError:
        return ""
    except ValueError as error:
        raise _unreadable(home, error) from None
    return text


def notify_command(home: Home) -> str | None:
    settings = parse_toml(_settings_text(home))
    if "notify" not in settings:
        for keys, value in walk(settings):
            if isinstance(value, str) and get_close_matches(keys[-1].lower(), ["notify"], cutoff=0.8):
                raise _unreadable(home, f"it has `{'.'.join(keys)}`, which may be meant as `notify`")
    command = settings.get("notify", "")
    if not isinstance(command, str) or "\0" in command:
        raise _unreadable(home, "`notify` is not a shell command in quotes")
    return command.strip() or None


def set_notify_command(home: Home, command: str | None) -> None:
    """The rest of the file stays as it was written."""
    import tomlkit

    settings = tomlkit.parse(_settings_text(home))
    if command is None:
        settings.pop("notify", None)
    else:
        settings["notify"] = command
    write_file(settings_file(home), tomlkit.dumps(settings).encode())


async def run_notify(home: Home, command: str, team: str, concern: views.Concern) -> None:
    """What teammates wrote goes only to the command's stdin, so none of it can become part of a shell line."""
    stdin = msgspec.json.encode({"team": team, **msgspec.structs.asdict(concern)}) + b"\n"
    argv = ["/bin/sh", "-c", command]
    ended = await run_child(argv, cwd=home.root, env=plain_environment(home), timeout_s=_TIMEOUT_S, stdin=stdin)
    if ended.status:
        how = f"ran past {_TIMEOUT_S}s" if ended.cut_short else f"exited with {ended.status}"
        message = f"The notify command {how}."
        if ended.tail:
            message += f" Its output ends:\n{ended.tail}"
        raise Refused("notify_failed", message, "Mend it, and run `nightcrew notify test`.")
