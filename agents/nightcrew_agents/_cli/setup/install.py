"""`nightcrew install` and `uninstall`: putting nightcrew in the coding CLIs' settings, and taking it out."""

import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from nightcrew._host.home import Home, write_file
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._runtimes import RUNTIMES
from nightcrew_agents._text.typed_values import words

if TYPE_CHECKING:
    from nightcrew_agents._runtimes.installer import Installer
    from nightcrew_agents._settings_files.change import SettingsChange

_NAMES = [name for name, runtime in RUNTIMES.items() if runtime.installer]
_ANY_NAME = f"{', '.join(_NAMES[:-1])} or {_NAMES[-1]}"
_NEED_TRUST = " and ".join(runtime.title for runtime in RUNTIMES.values() if runtime.hooks_need_trust)
_DryRun = Annotated[bool, Option("--dry-run", help="Print a diff, and change nothing.")]


def can_ask(cli: Invocation) -> bool:
    return not cli.out.as_json and sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def agrees(cli: Invocation, question: str) -> bool:
    """False where nobody can be asked."""
    return can_ask(cli) and typer.confirm(question, default=True)


def _with_waiter_flags(command: Callable[..., None]) -> Callable[..., None]:
    """In place of the command's `**waiters`, shows the parser `--NAME-waiter` for each runtime that has a waiter."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for name, runtime in RUNTIMES.items():
        if runtime.waiter_help:
            flag = Annotated[bool, Option(f"--{name}-waiter", help=runtime.waiter_help)]
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=flag))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


@_with_waiter_flags
def install(
    cli: Invocation,
    runtimes: Annotated[
        list[str] | None, Argument(metavar="[RUNTIME]...", help=f"{_ANY_NAME}. By default, all on PATH.")
    ] = None,
    dry_run: _DryRun = False,
    yes: Annotated[
        bool, Option("--yes", "-y", help=f"Have {_NEED_TRUST} trust nightcrew's hooks, without asking.")
    ] = False,
    **waiters: bool,
) -> None:
    """Give this machine's coding CLIs nightcrew's tools and hooks.

    The JSON has `runtimes` and `changed`, with `remaining` after an install, or `diff` after a dry run.

    See docs/reference/install.md.
    """
    from nightcrew_agents._hooks.launcher import write_launcher
    from nightcrew_agents._settings_files.change import SettingsChange

    home = Home.current()
    chosen = _named(runtimes) if runtimes else _on_path()
    names = [installer.name for installer in chosen]
    with_waiter = [name for name, is_wanted in waiters.items() if is_wanted]
    for name in with_waiter:
        if name not in names:
            flag = f"--{name}-waiter"
            raise Refused("bad_usage", f"{flag} is for {name}.", f"Run `nightcrew install {name} {flag}`.")
    change = SettingsChange(home)
    for installer in chosen:
        installer.add_to(change, home, waiter=installer.name in with_waiter)
    if dry_run:
        return _show_diff(cli, names, change)
    changed = change.changed_paths
    change.write()
    write_launcher(home)
    for name in with_waiter:
        write_file(RUNTIMES[name].waiter_marker(home), b"")
    remaining: list[str] = []
    for installer in chosen:
        if settings := installer.disabling_settings(change):
            remaining += [f"{setting} switches nightcrew off. Change it." for setting in settings]
            continue
        written, to_do = _record_trust(cli, home, installer, yes=yes)
        changed += [path for path in written if path not in changed]
        remaining += to_do
    lines = [f"Wrote {path}" for path in changed] or ["Nothing needed changing."]
    lines.append(f"Wired up: {', '.join(names)}. Restart any that is running.")
    lines += [f"To do: {text}" for text in remaining]
    if cli.project is None:
        lines.append("Next, run `nightcrew init` in each repository.")
    return cli.out.answer({"runtimes": names, "changed": changed, "remaining": remaining}, "\n".join(lines))


def _record_trust(cli: Invocation, home: Home, installer: "Installer", *, yes: bool) -> tuple[list[str], list[str]]:
    """Have the CLI trust our hooks. Gives the files that were written, and what is left for the person to do."""
    from nightcrew_agents._settings_files.change import SettingsChange

    try:
        files = installer.missing_trust(home)
    except Refused as refusal:
        return [], [f"{refusal.message} {refusal.hint}"]
    why = f"{installer.name} skips hooks until they are trusted."
    if files and not (yes or agrees(cli, f"{why} Trust nightcrew's hooks, and no others?")):
        return [], [f"{why} Run `nightcrew install {installer.name} --yes`."]
    change = SettingsChange(home)
    change.add(files)
    change.write()
    return change.changed_paths, []


def uninstall(
    cli: Invocation,
    runtimes: Annotated[
        list[str] | None, Argument(metavar="[RUNTIME]...", help=f"{_ANY_NAME}. By default, all of them.")
    ] = None,
    dry_run: _DryRun = False,
) -> None:
    """Take nightcrew out of the coding CLIs' settings.

    The JSON has `runtimes` and `changed`, and `diff` after a dry run.
    """
    from nightcrew_agents._settings_files.change import SettingsChange

    home = Home.current()
    chosen = _named(runtimes)
    names = [installer.name for installer in chosen]
    change = SettingsChange(home)
    for installer in chosen:
        installer.remove_from(change, home)
    if dry_run:
        return _show_diff(cli, names, change)
    change.write()
    for installer in chosen:
        installer.runtime.waiter_marker(home).unlink(missing_ok=True)
    lines = [f"Took nightcrew out of {path}" for path in change.changed_paths] or ["Nothing needed changing."]
    lines.append("The hub and its data are untouched. `nightcrew init --no-guard` removes a repository's commit guard.")
    return cli.out.answer({"runtimes": names, "changed": change.changed_paths}, "\n".join(lines))


def _named(runtimes: list[str] | None) -> list["Installer"]:
    """The installers of these runtimes, or all if none is named."""
    from nightcrew_agents._runtimes.installer import installers

    names = dict.fromkeys(word.lower() for word in words(runtimes)) or _NAMES
    for name in names:
        if name not in _NAMES:
            message = f"{quote_input(name)} is not a CLI that nightcrew can wire up."
            raise Refused("bad_usage", message, f"Name one of {', '.join(_NAMES)}.")
    return [installers()[name] for name in names]


def _on_path() -> list["Installer"]:
    if found := [installer for installer in _named(None) if installer.program()]:
        return found
    message = f"None of {', '.join(_NAMES[:-1])} and {_NAMES[-1]} is on PATH."
    raise Refused("not_found", message, f"Install one, or name it, as in `nightcrew install {_NAMES[0]}`.")


def _show_diff(cli: Invocation, names: list[str], change: "SettingsChange") -> None:
    from nightcrew_agents._settings_files.diff import unified_diff

    diff = unified_diff(change)
    answer = {"runtimes": names, "changed": change.changed_paths, "diff": diff}
    cli.out.answer(answer, diff or "Nothing needs changing.")
