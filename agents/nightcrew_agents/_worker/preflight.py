"""What a worker checks before its first claim. What would spoil every task is reported while the person is there."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from nightcrew._host.home import Home
from nightcrew._host.project import chosen_team
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.troubles import TroubleKey, TroubleKind
from nightcrew_agents._execution.processes import Watched
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.clone_checks import check_clone
from nightcrew_agents._runtimes import runtime_named
from nightcrew_agents._runtimes.unattended.runner import Runner, RunSpec, load_runner
from nightcrew_agents._worker.client import WorkerClient
from nightcrew_agents._worker.options import Options
from nightcrew_agents._worker.runs.run_profile import describe_roles
from nightcrew_agents._worker.workspace import Workspace
from nightcrew_agents._worktrees.journal import Journal
from nightcrew_agents._worktrees.worktree import Worktree, worktrees_root


async def check_options(options: Options) -> tuple[Runner, list[Repository], str]:
    """Check all that needs neither the hub nor a remote. Gives the runner, the repositories and their team."""
    runner = load_runner(runtime_named(options.runtime), options.choices)
    if not options.is_service:  # A service checks its program once it has joined, and can tell the brief.
        await asyncio.to_thread(runner.check_program, dict(os.environ))
    opened = [await Repository.open(folder, options.remote) for folder in options.folders]
    repositories = list({repository.id: repository for repository in opened}.values())
    teams = {chosen_team(options.team, repository.project) for repository in repositories}
    if len(teams) > 1:
        message = f"Those repositories belong to {' and '.join(sorted(teams))}."
        raise Refused("bad_usage", message, "Run a worker for each team.")
    for path in options.copy:
        if not any(_exists_inside(repository.root, path) for repository in repositories):
            raise Refused("bad_usage", f"There is no {path} to copy in.", "Give --copy a path inside the repository.")
    return runner, repositories, teams.pop()


def _exists_inside(root: Path, path: str) -> bool:
    return (root / path).exists() and (root / path).is_relative_to(root) and ".." not in path


async def check_program(client: WorkerClient, runner: Runner) -> None:
    async with _reporting_refusal(client, TroubleKey(TroubleKind.FAULT, client.host, runner.name, "program")):
        await asyncio.to_thread(runner.check_program, dict(os.environ))


def after_logging_in(home: Home, options: Options) -> str:
    """The end of a hint that tells a person to log in."""
    if options.is_service:
        return f". The service takes variables from {home.service_variables_file}, and goes on by itself."
    return ", and start the worker again."


async def check_login(client: WorkerClient, options: Options, runner: Runner) -> None:
    """This finds a missing login. A login that a run found refused has another key, which only a good run clears."""
    login = await asyncio.to_thread(runner.login, dict(os.environ))
    key = TroubleKey(TroubleKind.LOGIN, client.host, runner.name, "none")
    if login.fix:
        text = f"{runner.name} on {client.host} is {login.description}."
        hint = login.fix + after_logging_in(client.home, options)
        await client.report(key, text, hint, quietly=True)
        raise Refused("bad_login", text, hint)
    await client.clear(key)
    client.update_duty(login=login.description)
    if login.description:
        client.log(f"Login of {runner.name}: {login.description}.")


async def check_sandbox(workspace: Workspace, runner: Runner) -> None:
    """Check the CLI in nightcrew's sandbox. Where runs are in none, check the CLI's settings and its own sandbox."""
    client, confinement = workspace.client, workspace.confinement
    async with _reporting_refusal(client, TroubleKey(TroubleKind.FAULT, client.host, runner.name, "sandbox")):
        await confinement.check_machine()
        if confinement.why_unconfined:
            client.log(f"Runs are unconfined, since {confinement.why_unconfined}.")
            await asyncio.to_thread(runner.check, dict(os.environ))
            await asyncio.to_thread(runner.check_sandbox, dict(os.environ))
        else:
            if not runner.runtime.runs_any_command:
                await _try_in_a_box(workspace, runner)
            client.log(f"Runs, set-up and gates of {workspace.repository.id} are in the sandbox.")


async def _try_in_a_box(workspace: Workspace, runner: Runner) -> None:
    """The box is a run's, in a new worktree of the default base."""
    client, base = workspace.client, await workspace.read_base(None)
    checker = workspace.checker(None)
    folder = worktrees_root(client.home, client.team) / f"check-{os.urandom(4).hex()}"
    journal = Journal(
        clone=str(workspace.repository.root), owner=Watched.of(os.getpid()), start=base.start, head=base.start
    )
    worktree = await Worktree.create(workspace.repository, folder, journal)
    try:
        scratch = folder / "run-trial"
        scratch.mkdir(mode=0o700)
        env = dict(checker.env)
        async with checker.sandbox.box_for(worktree, base.gates, env) as box:
            if box:  # The table may have been removed in the meantime.
                spec = RunSpec(home=client.home, worktree=worktree.path, scratch=scratch, env=env, prompt="", box=box)
                await runner.check_in_a_box(spec)
    finally:
        await worktree.remove()


async def open_workspace(client: WorkerClient, options: Options, repository: Repository) -> Workspace:
    """Check the clone, its default base, its roles, and that its remotes take pushes."""
    async with _reporting_refusal(client, TroubleKey(TroubleKind.PUSH, client.host, repository.id)):
        workspace = Workspace(client, options, repository, await repository.default_branch())
        base = await workspace.read_base(None)
        warnings = await check_clone(repository, base)
        for remote in dict.fromkeys((repository.remote, workspace.checkpoint_remote)):
            await repository.check_push(remote, client.team, base.tip)
        for remark in [*warnings, *await describe_roles(workspace, base)]:
            client.log(remark)
    return workspace


@contextlib.asynccontextmanager
async def _reporting_refusal(client: WorkerClient, key: TroubleKey) -> AsyncIterator[None]:
    """Report a refusal in the block as this trouble, and raise it again. If there is none, clear the trouble."""
    try:
        yield
    except Refused as refusal:
        text = f"A worker on {client.host} could not start. {refusal.message}"
        await client.report(key, text, refusal.hint, quietly=True)
        raise
    await client.clear(key)
