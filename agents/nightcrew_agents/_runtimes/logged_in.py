"""The coding CLIs of this machine, and which of them are logged in. No model is called, and no key is shown."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import NamedTuple

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes import RUNTIMES
from nightcrew_agents._runtimes.acp.profile import Profile, persons_paths, read_profile
from nightcrew_agents._runtimes.choices import Choices
from nightcrew_agents._runtimes.declaration import Runtime
from nightcrew_agents._runtimes.described import DescribedAgent, described_agents
from nightcrew_agents._runtimes.unattended.runner import load_runner

# A key of these vendors may be set for their own CLI, so it is no sign that another agent should spend it.
_KEYS_OF_OTHER_CLIS = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "GOOGLE_")
_EMPTY_LOGIN_BYTES = len("{}\n")


class CliHere(NamedTuple):
    runtime: str
    is_installed: bool = True
    login: str = ""  # who pays; empty unless the CLI is known to be logged in
    why_not: str = ""
    hint: str = ""


def clis_here(env: dict[str, str]) -> list[CliHere]:
    built_in = [runtime for runtime in RUNTIMES.values() if runtime.installer]
    with ThreadPoolExecutor() as pool:  # Each takes a second or so to answer.
        found = list(pool.map(lambda runtime: _built_in(runtime, env), built_in))
    return found + [_described(agent, env) for agent in described_agents()]


def _built_in(runtime: Runtime, env: dict[str, str]) -> CliHere:
    runner = load_runner(runtime, Choices())
    try:
        runner.check_program(env)
    except Refused as refusal:
        if refusal.code == "cli_missing":
            return _missing(runtime.name)
        return CliHere(runtime.name, why_not=refusal.message.rstrip("."), hint=refusal.hint)
    login = runner.login(env)
    if login.fix:
        return CliHere(runtime.name, why_not=f"it is {login.description}", hint=f"{login.fix.replace(' there', '')}.")
    if not login.names_a_payer:
        return _in_doubt(runtime.name, f"its login is {login.description}")
    return CliHere(runtime.name, login=login.description)


def _described(agent: DescribedAgent, env: dict[str, str]) -> CliHere:
    if agent.fault:
        return CliHere(agent.name, why_not=agent.fault.message.rstrip("."), hint=agent.fault.hint)
    if not agent.program:
        return _missing(agent.name)
    if sign := next(_signs_of_a_login(read_profile(agent.file), env), None):
        return CliHere(agent.name, login=f"not checked; paid by the account that it is set up with, as by {sign}")
    return _in_doubt(agent.name, "it has no login file or key of its own that shows it to be set up")


def _signs_of_a_login(profile: Profile, env: dict[str, str]) -> Iterator[str]:
    for file in persons_paths(profile.login_files):
        if file.is_file() and file.stat().st_size > _EMPTY_LOGIN_BYTES:
            yield f"the login in {file}"
    for name, value in env.items():
        is_own_key = name.endswith(("_KEY", "_TOKEN")) and not name.startswith(_KEYS_OF_OTHER_CLIS)
        if value and is_own_key and any(fnmatchcase(name, pattern) for pattern in profile.variables):
            yield f"the key in {name}"


def _missing(name: str) -> CliHere:
    return CliHere(name, is_installed=False, why_not="it is not on PATH", hint="Install it, and log it in.")


def _in_doubt(name: str, why: str) -> CliHere:
    return CliHere(name, why_not=why, hint=f"If it does work, `nightcrew spawn {name} --worker` starts it.")
