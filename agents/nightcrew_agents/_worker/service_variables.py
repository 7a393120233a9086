"""The variables of a worker that is a service: the paths that its definition carries, and a private file's secrets."""

import contextlib
import io
import os
import re
import shlex
from collections.abc import Iterator, Mapping

from dotenv.parser import Binding, parse_stream

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes.unattended.runner import Runner

# systemd or launchd gives these to every service of a user.
_FROM_THE_MANAGER = (
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "TMPDIR",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
)


def read_private_variables(home: Home) -> dict[str, str]:
    """Empty if there is no file. The worker reads the file itself, so systemd and launchd treat it alike."""
    file = home.service_variables_file
    if not file.exists():
        return {}
    if file.stat().st_mode & 0o077:
        message = f"Other users may read or change {file}, which is for secrets."
        raise Refused("bad_config", message, f"Run `chmod 600 {shlex.quote(str(file))}`.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise Refused("bad_config", f"{file} cannot be read: {error}.", "Mend it, or move it away.") from None
    variables = {}
    for line in parse_stream(io.StringIO(text)):  # `dotenv_values` would pass over a line that it cannot read.
        name, value = line.key, line.value
        if name is None and not line.error:  # a comment, or the end of the file
            continue
        if name is None or value is None or not re.fullmatch(r"\w+", name) or "\0" in value:
            message = f"Line {_number_of(line)} of {file} is not NAME=VALUE."  # Its text may be a secret.
            raise Refused("bad_config", message, "Mend that line.")
        if name.startswith("NIGHTCREW_"):
            raise Refused("bad_config", f"{file} may not set {name}.", "Remove it, and use the options of `work`.")
        variables[name] = value
    return variables


def _number_of(line: Binding) -> int:
    """The parser counts the blank lines above a line as a part of it."""
    text = line.original.string
    leading_whitespace = text.removesuffix(text.lstrip())
    return line.original.line + leading_whitespace.count("\n")


def check_login_of_service(home: Home, runner: Runner, carried: Mapping[str, str]) -> list[str]:
    """Ask the CLI with only the variables that a service would have, whose definition carries these. Gives remarks."""
    given = {name: os.environ[name] for name in _FROM_THE_MANAGER if name in os.environ}
    with environment({**given, **carried, **read_private_variables(home)}):
        runner.check_program(dict(os.environ))
        login = runner.login(dict(os.environ))
    advice = (
        "A service does not see this shell's variables. "
        f"Write any that it needs as NAME=VALUE in {home.service_variables_file}, with mode 600."
    )
    if login.fix:
        raise Refused("bad_login", f"As a service, {runner.name} is {login.description}.", f"{login.fix}. {advice}")
    remarks = [f"Login of {runner.name} as a service: {login.description}."] if login.description else []
    if (in_this_shell := runner.login(dict(os.environ))) != login:
        remarks.append(f"In this shell it is different: {in_this_shell.description}.")
    return [*remarks, advice]


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """This process has only these variables during the block."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
