"""Replays a clone's latest commits as tasks, and prints each flag and its rate.

docs/reference/evidence.md has the method.

    python -m tests.evidence.replay CLONE --gate 'pytest -qx' --folder /tmp/replay

The clone is only read. Its gate runs unconfined, so give it only code that you trust. The result of each run is kept in
the folder, by tree, so a second replay runs only what is new.
"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path

from nightcrew_agents._execution.gates import GateFailed
from nightcrew_agents._git.tasks.changes import diff
from nightcrew_agents._git.tasks.work import Work
from nightcrew_agents._landing.checker import Checker, Rewritten
from nightcrew_agents._worktrees.installs import digest
from tests.evidence.rig import all_flags, config_of, gatekeeper_for, task_with
from tests.support import git


def remembering_checker(results):
    """A failure is remembered at once, so the replay's second try of a failed run is free, and sees no flake."""

    class RememberingChecker(Checker):
        async def check(self, commit, config, gates, task):
            file = results / digest(await self.repository.tree(commit), config.setup, gates)
            if not file.exists():
                try:
                    await super().check(commit, config, gates, task)
                    file.write_text("null")
                except GateFailed as failure:
                    file.write_text(json.dumps([failure.gate.name, failure.status, failure.output]))
            if failed := json.loads(file.read_text()):
                name, status, output = failed
                raise GateFailed(config.by_name.get(name, config.setup), status, output)
            return Rewritten([], [])

    return RememberingChecker


def own_clone(source, folder):
    """It has no files but the project file, which nightcrew needs at its top."""
    root = folder / "clone"
    if not root.exists():
        git(folder, "clone", "-q", "--no-checkout", str(source.resolve()), "clone")
        (root / ".nightcrew.toml").write_text('team = "shop"\nrepo = "replay"\n')
    return root


async def passes(checker, commit, config):
    try:
        await checker.check(commit, config, config.when("task_completed"), None)
    except GateFailed:
        return False
    return True


async def replay(options):
    results = options.folder.resolve() / "results"
    results.mkdir(parents=True, exist_ok=True)
    root = own_clone(options.clone, results.parent)
    gatekeeper = await gatekeeper_for(root, results.parent, checker_class=remembering_checker(results))
    checker = gatekeeper.checker
    not_run = {f"other{number}": command for number, command in enumerate(options.other_gate)}
    config = config_of({"tests": options.gate}, options.setup, not_run)
    commits = git(root, "log", "--no-merges", "--min-parents=1", f"-{options.commits}", "--format=%P %H %s")
    counts = Counter()
    for line in commits.splitlines():
        parent, commit, subject = line.split(" ", 2)
        work = Work(parent, commit)
        paths, _ = await diff(checker.repository, *work)
        declared = [path for path in paths if path.startswith(options.source)] or paths
        found, evidence = await all_flags(gatekeeper, config, work, task_with(), declared)
        # A failure says something only if it is not the replay's own, as from tools that are newer than the commit.
        must_pass = [parent, commit] if evidence.old_tests == "failed" else []
        if evidence.new_tests == "failed" and not evidence.old_tests:
            must_pass = [commit]
        if all([await passes(checker, it, config) for it in must_pass]):
            counts.update(f"run of {name}" for name in ("old_tests", "new_tests") if getattr(evidence, name))
        else:
            counts["could not be run"] += 1
            found = [flag for flag in found if flag.kind not in ("old_tests", "new_tests")]
            print(f"{commit[:8]} could not be run", flush=True)
        counts.update({flag.kind for flag in found})
        counts["any flag"] += bool(found)
        print(f"{commit[:8]} {subject}", *(f"    {flag.kind}: {flag.text}" for flag in found), sep="\n", flush=True)
    print(f"\nOf {len(commits.splitlines())} commits:")
    for name, count in sorted(counts.items()):
        print(f"{count:5} {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path, help="a clone, which may be bare")
    parser.add_argument("--gate", required=True, help="the command that runs its tests")
    parser.add_argument("--setup", help="the command to run before that")
    parser.add_argument("--other-gate", action="append", default=[], help="a gate that is followed, and not run")
    parser.add_argument("--source", default="src/", help="a task declares its commit's files in this folder")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--folder", type=Path, required=True, help="for a clone, worktrees and results")
    asyncio.run(replay(parser.parse_args()))


if __name__ == "__main__":
    main()
