"""Claude Code in a box. It has a settings folder of its own there, with the person's login and choice of model."""

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nightcrew._host.home import write_file
from nightcrew_agents._execution.box.bubblewrap import readable, writable
from nightcrew_agents._runtimes.claude import SETTINGS_FOLDER
from nightcrew_agents._runtimes.claude.key_helper import HelpersKey
from nightcrew_agents._runtimes.unattended import clouds
from nightcrew_agents._runtimes.unattended.box_needs import (
    BoxNeeds,
    login_stays_outside,
    private_settings_folder,
    variables_matching,
)
from nightcrew_agents._runtimes.unattended.lent_login import Lent, LentLogin
from nightcrew_agents._runtimes.unattended.runner import RunSpec

_API = "https://api.anthropic.com"
_TOKEN_REFRESH = "https://platform.claude.com"
_OTHER_HOSTS = ("*.anthropic.com", "claude.ai", "*.claude.ai", "*.claude.com")
# These name what a box lacks, or would have the CLI confine its commands again.
_UNWANTED = r"TMPDIR|SHELL_PREFIX|PLUGIN_\w+|ENABLE_TELEMETRY|SUBPROCESS_ENV_SCRUB"
_VARIABLES = (
    rf"ANTHROPIC_(?!ADMIN)\w+|CLAUDE_CODE_(?!{_UNWANTED})\w+|CLOUD_ML_REGION|VERTEX_REGION_\w+"
    r"|DISABLE_PROMPT_CACHING\w*|MAX_THINKING_TOKENS|API_TIMEOUT_MS|BASH_\w+_(MS|LENGTH)"
)
_FILE_VARIABLES = ("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY")
_QUIET = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL")
_SETTINGS_KEPT = ("model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled", "language")
_STATE_KEPT = ("oauthAccount", "primaryApiKey", "customApiKeyResponses", "hasCompletedOnboarding")
_LOGIN_FILE = ".credentials.json"
_OWN_LOGIN = "claudeAiOauth"  # The same file has the person's logins to MCP servers.
_STATE_FILE = ".claude.json"
_KEY_FILE = "key-from-helper"


def box_needs(spec: RunSpec, program: str) -> BoxNeeds:
    users_folder, folder = SETTINGS_FOLDER.of_user(), private_settings_folder(spec)
    users = _read(users_folder / "settings.json")
    state = _read((users_folder if os.environ.get(SETTINGS_FOLDER.variable) else Path.home()) / _STATE_FILE)
    env = dict(os.environ) | {name: str(value) for name, value in (users.get("env") or {}).items()}

    settings = _only(_SETTINGS_KEPT, users)
    logins: list[Lent] = [LentLogin(users_folder / _LOGIN_FILE, folder / _LOGIN_FILE, only=_OWN_LOGIN)]
    if helper := users.get("apiKeyHelper"):
        logins.append(HelpersKey(str(helper), folder / _KEY_FILE, spec.on_secret))
        settings["apiKeyHelper"] = shlex.join(["cat", str(users_folder / _KEY_FILE)])
    if stored_key := state.get("primaryApiKey"):
        spec.on_secret(str(stored_key), "the key that Claude Code has stored")
    write_file(folder / "settings.json", json.dumps(settings).encode())
    write_file(folder / _STATE_FILE, json.dumps(_only(_STATE_KEPT, state)).encode())

    ours = dict.fromkeys(_QUIET, "1") | {SETTINGS_FOLDER.variable: str(users_folder)}
    certificates = [readable(Path(env[name]).absolute()) for name in _FILE_VARIABLES if env.get(name)]
    needs = BoxNeeds(
        programs=[Path(program)],
        mounts=[writable(folder, at=users_folder), readable(users_folder / "CLAUDE.md"), *certificates],
        variables=variables_matching(_VARIABLES, env) | ours,
        logins=logins,
        urls=[url for url in variables_matching(r"ANTHROPIC_\w*BASE_URL", env).values() if url],
        unreported_hosts=_OTHER_HOSTS,
    )
    return needs.also(_provider_needs(env, has_stored_login=(users_folder / _LOGIN_FILE).exists()))


def _provider_needs(env: Mapping[str, str], *, has_stored_login: bool) -> BoxNeeds:
    def is_on(switch: str) -> bool:
        return env.get(f"CLAUDE_CODE_{switch}", "").lower() in ("1", "true", "yes", "on")

    for provider in ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY"):
        if is_on(f"USE_{provider}") and is_on(f"SKIP_{provider}_AUTH"):  # A gateway, in a variable, has the login.
            return BoxNeeds()
    if is_on("USE_BEDROCK") or is_on("USE_MANTLE"):
        return clouds.bedrock_needs(env)
    if is_on("USE_VERTEX"):
        regions = [env.get("CLOUD_ML_REGION") or "us-east5", *variables_matching(r"VERTEX_REGION_\w+", env).values()]
        return clouds.google_login_needs(env).also(BoxNeeds(urls=list(map(clouds.vertex_url, regions))))
    if is_on("USE_FOUNDRY"):
        if not env.get("ANTHROPIC_FOUNDRY_API_KEY"):
            raise login_stays_outside("Azure's own login", "Give the worker ANTHROPIC_FOUNDRY_API_KEY.")
        resource = env.get("ANTHROPIC_FOUNDRY_RESOURCE")
        return BoxNeeds(urls=[f"https://{resource}.services.ai.azure.com"] if resource else [])
    urls = [env.get("ANTHROPIC_BASE_URL") or _API]
    if has_stored_login:
        urls.append(_TOKEN_REFRESH)
    return BoxNeeds(urls=urls)


def _read(file: Path) -> dict[str, Any]:
    """Claude Code too passes over a file that it cannot read."""
    try:
        return dict(json.loads(file.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def _only(keys: tuple[str, ...], settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}
