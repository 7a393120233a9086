"""The files of a working tree as a git tree, made with an index of its own so that the real one is left alone."""

import contextlib
from collections.abc import Container, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from nightcrew_agents._git.program import git, listed

LARGE_BYTES = 10 << 20
_SECRETS = (
    *(".env", ".env.*", "*.env", ".netrc", ".npmrc", ".pypirc", ".git-credentials", "credentials", "credentials.json"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.tfstate", "*.tfvars", "*.creds", "*.secret"),
    *(
        "id_rsa",
        "id_dsa",
        "id_ecdsa",
        "id_ed25519",
        "secrets.json",
        "secrets.y*ml",
        "secrets.toml",
        "service-account*.json",
    ),
)
_EXAMPLES = (".example", ".sample", ".template", ".dist")


class Snapshot(NamedTuple):
    tree: str
    added: list[str]  # files that were untracked
    kept_local: list[str]  # and those of them that were left out


def stays_local(folder: Path, path: str) -> bool:
    """A new file that is very large or named like a secret, or a repository of its own, which git lists as a folder."""
    name = path.rpartition("/")[2].lower()
    if path.endswith("/") or (any(fnmatchcase(name, secret) for secret in _SECRETS) and not name.endswith(_EXAMPLES)):
        return True
    with contextlib.suppress(OSError):
        return (folder / path).lstat().st_size > LARGE_BYTES
    return False


async def untracked(folder: Path, index: Path, tracked_in: str, *, env: Mapping[str, str] = {}) -> list[str]:
    """The files that are neither ignored nor in the commit `tracked_in`, which `index` is left holding."""
    env = {**env, "GIT_INDEX_FILE": str(index)}
    index.with_name(f"{index.name}.lock").unlink(missing_ok=True)  # left by a worker that was killed
    await git(folder, "read-tree", "--reset", tracked_in, env=env)
    return listed(await git(folder, "ls-files", "-z", "--others", "--exclude-standard", env=env))


async def snapshot(
    folder: Path, index: Path, tracked_in: str, *, env: Mapping[str, str] = {}, leave_out: Container[str] = ()
) -> Snapshot:
    """Modified and untracked files, and not ignored ones. What the commit `tracked_in` lacks counts as untracked."""
    others = await untracked(folder, index, tracked_in, env=env)
    env = {**env, "GIT_INDEX_FILE": str(index)}
    await git(folder, "add", "--update", env=env)
    local = {path: stays_local(folder, path) for path in others if path not in leave_out}
    if added := [path for path, stays in local.items() if not stays]:
        await git(
            folder,
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
            env=env,
            stdin="\0".join(added) + "\0",
        )
    return Snapshot(await git(folder, "write-tree", env=env), added, [path for path, stays in local.items() if stays])
