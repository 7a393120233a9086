"""What each CLI can say of its login with no model call: that there is one, and never that it will be accepted."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes.headless.base import Headless
from nightcrew_agents._runtimes.headless.vendor import Vendor
from nightcrew_agents._runtimes.wiring.codex_server import ask

_PATIENCE_S = 20


class Login(NamedTuple):
    said: str
    fix: str = ""  # set only when it is certain that there is no login


_FOUND = Login("found; only a run shows whether it is accepted")


def _claude(program: str, env: dict[str, str], folder: Path) -> Login:
    argv = [program, "--setting-sources", "user", "auth", "status"]
    done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_S)
    status = json.loads(done.stdout)
    if status["loggedIn"] is False:
        return Login("not logged in", "Run `claude auth login` there, or set ANTHROPIC_API_KEY")
    return _FOUND if status["apiProvider"] == "firstParty" else Login("not checked: it uses another provider")


def _codex(program: str, env: dict[str, str], folder: Path) -> Login:
    """`codex login status` says "Not logged in" of a custom provider and of a key in the environment, which work."""
    if env.get("CODEX_API_KEY"):
        return _FOUND
    status = ask(program, folder, "account/read", {"refreshToken": False})
    if not status["requiresOpenaiAuth"]:
        return Login("not checked: it uses another provider")
    if status["account"]:
        return _FOUND
    dotenv = Path(env.get("CODEX_HOME") or Path.home() / ".codex", ".env")
    provider = ask(program, folder, "config/read", {})["config"].get("model_provider")
    if provider not in (None, "openai") or env.get("OPENAI_API_KEY") or dotenv.exists():
        return Login("not checked: it has no stored login, but may have a key")
    return Login("not logged in", "Run `codex login` there, or set CODEX_API_KEY")


_ASKERS: dict[str, Callable[[str, dict[str, str], Path], Login]] = {"claude": _claude, "codex": _codex}


def ask_login(runtime: Headless, env: dict[str, str]) -> Login:
    """It blocks. Asked in an empty folder, since a run does not read a repository's settings either."""
    if not isinstance(runtime, Vendor):
        return Login("")
    if runtime.name not in _ASKERS:
        return Login(f"not checked: {runtime.name} cannot be asked")
    try:
        with tempfile.TemporaryDirectory() as folder:
            login = _ASKERS[runtime.name](runtime.program(env), env, Path(folder))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, Refused, subprocess.TimeoutExpired):
        return Login(f"not checked: {runtime.name} did not say")
    return Login("not checked: --arg may supply one") if login.fix and runtime.choices.extra_args else login
