"""The files in which each coding CLI stores its login, and the variables that move them."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes import RUNTIMES, claude, codex
from nightcrew_agents._runtimes.acp.profile import Profile, persons_paths, profile_named
from nightcrew_agents._runtimes.choices import without_session

# Gives the names and values, in a file's content, among which a login may be.
SettingsReader = Callable[[bytes], list[tuple[str, str]]]

_SHARED_PATH_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "GH_CONFIG_DIR")


def moved_paths(runtime: str) -> dict[str, str]:
    """This process's variables that say where settings and logins are kept, each with an absolute path.

    Those of every CLI count, since an `exec` command may start any. A described agent's are known by their names.
    """
    known = {*_SHARED_PATH_VARIABLES, *(name for each in RUNTIMES.values() for name in each.path_variables)}
    prefix = re.escape(runtime.upper().replace("-", "_"))
    found = {}
    for name, value in without_session(dict(os.environ)).items():
        path = os.path.expanduser(value)  # noqa: PTH111 - `Path` raises for an unknown ~user.
        is_the_agents = re.fullmatch(rf"{prefix}_(\w+_)?(HOME|DIR|CONFIG|PATH)", name) and os.path.lexists(path)
        # Some people put a key itself in a variable that should name the key's file. That secret must not be carried.
        is_a_path = Path(path).is_absolute() or os.path.lexists(path)
        if is_a_path and (name in known or is_the_agents):
            found[name] = str(Path(path).absolute())
    return found


def login_files(runtime: str) -> list[Path]:
    """They need not exist. A login that is kept in the system's keychain has no file."""
    if runtime == "claude":
        folder = claude.SETTINGS_FOLDER.of_user()
        return [folder / ".credentials.json"]
    if runtime == "codex":
        folder = codex.SETTINGS_FOLDER.of_user()
        return [folder / "auth.json", folder / ".credentials.json", folder / ".env"]
    if runtime == "gemini":
        folder = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini")
        files = [folder / "oauth_creds.json", folder / "mcp-oauth-tokens.json", folder / ".env", folder.parent / ".env"]
        gcloud = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config" / "gcloud")
        default_account = gcloud / "application_default_credentials.json"
        return [*files, Path(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or default_account)]
    return persons_paths(_profile(runtime).login_files)


def settings_with_logins(runtime: str) -> dict[Path, SettingsReader]:
    """The settings files in which a person can write a key, each with a way to read only that part."""
    if runtime == "claude":
        return {claude.SETTINGS_FOLDER.of_user() / "settings.json": _claudes_variables}
    if runtime == "codex":
        folder = codex.SETTINGS_FOLDER.of_user()
        return dict.fromkeys([folder / "config.toml", *folder.glob("*.config.toml")], _codexs_providers)
    return dict.fromkeys(persons_paths(_profile(runtime).settings_files), _named_values)


def _profile(runtime: str) -> Profile:
    """An empty one, if the runtime has none that can be read. No worker of that runtime starts then."""
    with contextlib.suppress(Refused):
        if profile := profile_named(runtime):
            return profile
    return Profile(command=())


def _named_values(content: bytes) -> list[tuple[str, str]]:
    """From a file in any format that has `"name": "value"` or `name = value`."""
    return re.findall(r"""\b([\w-]{1,100})["']?[ \t]*[:=][ \t]*["']?([^\s"'{\[]+)""", content.decode(errors="replace"))


class _ClaudeSettings(msgspec.Struct):
    env: dict[str, Any] = {}


class _CodexProvider(msgspec.Struct):
    base_url: str = ""
    experimental_bearer_token: str = ""
    http_headers: dict[str, str] = {}
    query_params: dict[str, str] = {}


class _CodexSettings(msgspec.Struct):
    model_providers: dict[str, _CodexProvider] = {}


def _claudes_variables(content: bytes) -> list[tuple[str, str]]:
    settings = msgspec.json.decode(content.decode("utf-8-sig"), type=_ClaudeSettings)
    return [(name, str(value)) for name, value in settings.env.items()]


def _codexs_providers(content: bytes) -> list[tuple[str, str]]:
    found = []
    for provider in msgspec.toml.decode(content.decode("utf-8-sig"), type=_CodexSettings).model_providers.values():
        found += [("base_url", provider.base_url), ("experimental_bearer_token", provider.experimental_bearer_token)]
        found += [*provider.http_headers.items(), *provider.query_params.items()]
    return found
