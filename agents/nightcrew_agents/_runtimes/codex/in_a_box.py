"""Codex in a box. It has a home of its own there, with the person's login and choice of model."""

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from nightcrew._host.home import write_file
from nightcrew._host.toml_text import parse_toml
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.box.bubblewrap import readable, writable
from nightcrew_agents._runtimes.codex import SETTINGS_FOLDER
from nightcrew_agents._runtimes.unattended import clouds
from nightcrew_agents._runtimes.unattended.box_needs import (
    BoxNeeds,
    login_stays_outside,
    private_settings_folder,
    read_dotenv,
    variables_matching,
)
from nightcrew_agents._runtimes.unattended.lent_login import LentLogin
from nightcrew_agents._runtimes.unattended.runner import RunSpec

_API = "https://api.openai.com"
_CHATGPT = ("https://chatgpt.com", "https://*.chatgpt.com")  # The first tells which one serves a workspace.
_TOKEN_REFRESH = "https://auth.openai.com"
_OTHER_HOSTS = ("chatgpt.com", "*.chatgpt.com", "*.openai.com")
_LOCAL_PROVIDERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}
_LOGIN_VARIABLES = r"OPENAI_(API_KEY|ORGANIZATION|PROJECT)|CODEX_(API_KEY|ACCESS_TOKEN)"
_SETTINGS_KEPT = (
    *("model", "features", "service_tier", "personality", "developer_instructions"),
    *("openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id"),
)
_FILE_SETTINGS = ("model_instructions_file", "model_catalog_json")
# Plugins call their catalogues. Apps act for the person in other services, by way of chatgpt.com.
_FEATURES_OFF = ("plugins", "apps", "network_proxy")
_LOGIN_FILE = "auth.json"


def box_needs(spec: RunSpec, program: str, extra_args: Sequence[str]) -> BoxNeeds:
    users_folder, folder = SETTINGS_FOLDER.of_user(), private_settings_folder(spec)
    users = _read(users_folder / "config.toml")
    if profile := _profile_file(extra_args):
        users = _layered(users, _read(users_folder / profile))
        write_file(folder / profile, b"")
    name = users.get("model_provider") or "openai"
    provider = users.get("model_providers", {}).get(name, {})

    settings = {key: value for key, value in users.items() if key in _SETTINGS_KEPT or key.startswith("model_")}
    settings["model_providers"] = {name: provider} if provider else {}  # Another's table may hold its key.
    settings["features"] = settings.get("features", {}) | dict.fromkeys(_FEATURES_OFF, False)
    settings |= {"analytics": {"enabled": False}, "check_for_update_on_startup": False}
    files = {key: users_folder / Path(settings[key]).expanduser() for key in _FILE_SETTINGS if key in settings}
    write_file(folder / "config.toml", tomlkit.dumps(settings).encode())

    # Codex lets its .env outrank the environment, but takes none of its own variables from there.
    env = dict(os.environ) | variables_matching(r"(?!CODEX_).*", read_dotenv(users_folder / ".env", expand=True))
    named = [provider.get("env_key"), *provider.get("env_http_headers", {}).values()]
    variables = {name: env[name] for name in (*named, "CODEX_CA_CERTIFICATE") if name in env}
    if "CODEX_CA_CERTIFICATE" in variables:
        files["certificate"] = Path(variables["CODEX_CA_CERTIFICATE"]).absolute()
    needs = BoxNeeds(
        programs=[Path(program)],
        mounts=[writable(folder, at=users_folder), *map(readable, [users_folder / "AGENTS.md", *files.values()])],
        variables=variables | {SETTINGS_FOLDER.variable: str(users_folder)},
        urls=[provider["base_url"]] if "base_url" in provider else [],
        unreported_hosts=_OTHER_HOSTS,
    )
    if name == "openai" or provider.get("requires_openai_auth"):
        return needs.also(_openai_needs(users, env, users_folder / _LOGIN_FILE, folder / _LOGIN_FILE))
    return needs.also(_other_providers_needs(name, provider, env))


def _openai_needs(settings: dict[str, Any], env: Mapping[str, str], login: Path, copy: Path) -> BoxNeeds:
    variables = variables_matching(_LOGIN_VARIABLES, env)
    store = settings.get("cli_auth_credentials_store")
    is_in_keyring = store == "keyring" or (store == "auto" and not login.exists())
    if is_in_keyring and not (variables.get("CODEX_API_KEY") or variables.get("CODEX_ACCESS_TOKEN")):
        remedy = f'Set cli_auth_credentials_store = "file" in {login.with_name("config.toml")}, and run `codex login`.'
        raise login_stays_outside("Codex's login in the system's keyring", remedy)
    urls = [settings.get("openai_base_url") or _API, _TOKEN_REFRESH]
    urls += [settings["chatgpt_base_url"]] if "chatgpt_base_url" in settings else _CHATGPT
    return BoxNeeds(variables=variables, logins=[] if is_in_keyring else [LentLogin(login, copy)], urls=urls)


def _other_providers_needs(name: str, provider: dict[str, Any], env: Mapping[str, str]) -> BoxNeeds:
    if "auth" in provider:
        remedy = "Name a variable with env_key in the provider's table, and give the worker that."
        raise login_stays_outside(f"The command that gets the token of the provider {name}", remedy)
    if provider.get("env_key") and not env.get(provider["env_key"]):
        message = f"Codex's provider {name} takes its key from {provider['env_key']}, which is not set."
        raise Refused("bad_login", message, "Set it, and start the worker again.")
    if name.startswith("amazon-bedrock"):
        return clouds.bedrock_needs(env, provider.get("aws", {}).get("region"))
    if name in _LOCAL_PROVIDERS:
        variables = variables_matching("CODEX_OSS_BASE_URL", env)
        return BoxNeeds(variables=variables, urls=[*variables.values()] or [_LOCAL_PROVIDERS[name]])
    return BoxNeeds()


def _profile_file(extra_args: Sequence[str]) -> str | None:
    """The name of the file that `--profile` lays over config.toml."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--profile", nargs="?")
    profile = parser.parse_known_args(extra_args)[0].profile
    return f"{Path(profile).name}.config.toml" if profile else None


def _layered(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    layered = below | above
    for key in below.keys() & above.keys():
        if isinstance(below[key], dict) and isinstance(above[key], dict):
            layered[key] = _layered(below[key], above[key])
    return layered


def _read(file: Path) -> dict[str, Any]:
    try:
        return parse_toml(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise Refused("bad_config", f"{file} cannot be read: {error}.", "Mend it. Codex needs that too.") from None
