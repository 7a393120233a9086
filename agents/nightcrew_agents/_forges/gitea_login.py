"""Finding the person's login for a Gitea or Forgejo. nightcrew keeps it in memory only."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from nightcrew_agents._forges.addresses import Address, host_of, split_url
from nightcrew_agents._forges.interface import ForgeFailed
from nightcrew_agents._git.running.errors import GitFailed
from nightcrew_agents._git.running.runner import git

_TOKEN_VARIABLES = ("GITEA_TOKEN", "FORGEJO_TOKEN")
"""The access token for a Gitea or Forgejo server. The first that is set counts. See docs/reference/forges.md."""
_URL_VARIABLE = "GITEA_URL"
"""The web address of the Gitea or Forgejo server, for an ssh remote whose server is not at `https://HOST`. It also
keeps the token from being sent to any other host."""
_GITEAS_TOKEN = re.compile(r"[0-9a-f]{40}")
_HELPER_LIMIT_S = 20.0
# An empty GIT_ASKPASS also overrides core.askPass and SSH_ASKPASS.
_NO_PROMPTS = {"GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}


@dataclass(frozen=True)
class Login:
    source: str  # where it was found, for a message
    secret: str = field(repr=False)
    username: str = ""  # empty for a bare token

    @property
    def header(self) -> str:
        if not self.username:
            return f"token {self.secret}"
        return f"Basic {b64encode(os.fsencode(f'{self.username}:{self.secret}')).decode()}"


def named_site() -> str | None:
    """The address in GITEA_URL. None if that is not set, or is no web address."""
    url = os.environ.get(_URL_VARIABLE, "").strip()
    if "://" not in url:
        url = f"https://{url}"
    parts = split_url(url)
    if not parts or parts.scheme not in ("http", "https"):
        return None
    return f"{parts.scheme}://{host_of(url)}{parts.path.rstrip('/').removesuffix('/api/v1')}"


async def find_login(root: Path, site: str, address: Address, *, is_a_remote: bool) -> Login | None:
    """`is_a_remote` is false for an address that was merely pasted, which anyone may have made up."""
    if _may_have_the_variables(site, is_a_remote) and (login := _from_variables()):
        return login
    if address.is_ssh or not is_a_remote:
        return await _from_git(root, f"{site}/{address.project}.git")
    parts = urlsplit(address.url)
    username, password = unquote(parts.username or ""), unquote(parts.password or "")
    if password:
        return Login("the remote's URL", password, username or "token")
    if _GITEAS_TOKEN.fullmatch(username):
        return Login("the remote's URL", username)
    return await _from_git(root, parts._replace(scheme=urlsplit(site).scheme).geturl())


def _may_have_the_variables(site: str, is_a_remote: bool) -> bool:
    if not os.environ.get(_URL_VARIABLE, "").strip():
        return is_a_remote
    named = named_site()
    return named is not None and host_of(named) == host_of(site)


def _from_variables() -> Login | None:
    for name in _TOKEN_VARIABLES:
        token = os.environ.get(name, "").strip()
        if not token:
            continue
        if not (token.isascii() and token.isprintable()):
            message = f"{name} has a character that no token has."
            raise ForgeFailed("forge_failed", message, "Set it to the token alone.", status=401)
        return Login(name, token)
    return None


async def _from_git(root: Path, url: str) -> Login | None:
    try:
        answer = await git(
            root,
            "credential",
            "fill",
            stdin=f"url={url}\n\n",
            env=_NO_PROMPTS,
            settings=["credential.interactive=false"],
            limit_s=_HELPER_LIMIT_S,
        )
    except GitFailed:  # Git has none, and would have to ask.
        return None
    fields = {}
    for line in answer.split("\n"):
        name, _, value = line.partition("=")
        fields[name] = value
    if not fields.get("password"):
        return None
    return Login("git's credential helper", fields["password"], fields.get("username") or "token")
