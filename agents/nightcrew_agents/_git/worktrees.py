"""Adding a worktree to a clone in which others are running git."""

import os
import shutil
import tempfile
from pathlib import Path

from nightcrew_agents._git.program import git
from nightcrew_agents._git.repository import Repository


async def add_worktree(repository: Repository, path: Path, start: str, *options: str) -> Path:
    """As `git worktree add --no-checkout` with those options. Gives its record in the clone.

    While git is writing a record, every fetch and every `--all` in that clone dies of it. So git writes it in a
    stand-in for the clone, and it is copied in with `gitdir` last: without that file git passes over a record.
    """
    common, path = repository.git_dir, path.resolve()
    record = common / "worktrees" / f"nightcrew-{os.urandom(6).hex()}"
    own = await repository.git("rev-parse", "--absolute-git-dir")
    with tempfile.TemporaryDirectory(prefix="nightcrew-") as stand_in:
        (records := Path(stand_in, "worktrees")).mkdir()
        for entry in {*common.iterdir(), *common.glob("worktrees/*")} - {record.parent}:
            Path(stand_in, entry.relative_to(common)).symlink_to(entry)
        env = repository.identity | {"GIT_DIR": own, "GIT_COMMON_DIR": stand_in, "GIT_WORK_TREE": str(repository.root)}
        adding = ("worktree", "add", "--quiet", "--no-checkout", *options, "--", str(path), start)
        await git(repository.root, *adding, env=env)
        [made] = (each for each in records.iterdir() if not each.is_symlink())
        shutil.copytree(made, record, ignore=shutil.ignore_patterns("gitdir"))
    (path / ".git").write_bytes(b"gitdir: %s\n" % bytes(record))
    (record / "gitdir.new").write_bytes(b"%s\n" % bytes(path / ".git"))
    (record / "gitdir.new").rename(record / "gitdir")
    return record
