"""One repository as a worker serves it."""

import os

from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.forge_policy import ForgePolicy
from nightcrew_agents._execution.gates import Gate, Gates
from nightcrew_agents._execution.processes import Watched
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.landed.bases import Base, claim_branch, read_base
from nightcrew_agents._git.tasks.covers import holds_ci
from nightcrew_agents._git.tasks.work import Work
from nightcrew_agents._landing.checker import Checker
from nightcrew_agents._landing.gatekeeper import Gatekeeper
from nightcrew_agents._runtimes import SESSION_VARIABLES, runtime_named
from nightcrew_agents._worker.checkpoints import Checkpoints
from nightcrew_agents._worker.client import WorkerClient
from nightcrew_agents._worker.confinement import Confinement
from nightcrew_agents._worker.options import Options
from nightcrew_agents._worktrees.environment import VENV_PROGRAMS, environment_in
from nightcrew_agents._worktrees.journal import Journal
from nightcrew_agents._worktrees.warm import WarmWorktree
from nightcrew_agents._worktrees.worktree import Worktree


class Workspace:
    def __init__(self, client: WorkerClient, options: Options, repository: Repository, default_base: str) -> None:
        self.client, self.options, self.repository, self.default_base = client, options, repository, default_base
        self.checkpoint_remote = options.checkpoint_remote or repository.remote
        self.secrets = client.secrets
        self.secrets.watch_login(options.runtime)
        self.checkpoints = Checkpoints(client, repository, self.checkpoint_remote)
        self.confinement = Confinement(client, options, repository.id)
        self.forge_policy: ForgePolicy | None = None  # as the default base last had it

    async def read_base(self, name: str | None) -> Base:
        base = await read_base(self.repository, self.client.team, name or self.default_base)
        if base.name == self.default_base:
            self.confinement.of_default_base = base.gates.sandbox
            self.forge_policy = base.gates.forge
        self.secrets.watch_copied(self.repository.root, [*self.options.copy, *base.gates.copy])
        return base

    def _variables(self, task: views.Task | None) -> dict[str, str]:
        """With these variables, a `nightcrew` command in set-up, a run or a gate acts as this worker's run."""
        client = self.client
        inherited = {key: value for key, value in os.environ.items() if key not in SESSION_VARIABLES}
        return inherited | {
            "NIGHTCREW_HOME": str(client.home.root),
            "NIGHTCREW_RUN_HOME": str(client.home.root),
            "NIGHTCREW_TEAM": client.team,
            "NIGHTCREW_AGENT": client.name,
            "NIGHTCREW_INCARNATION": client.actor.incarnation,
            "NIGHTCREW_TASK": task.id if task else "",
        }

    def run_environment(self, worktree: Worktree, task: views.Task) -> dict[str, str]:
        """A model expects `python` to be the project's, while an `exec` command may need the person's."""
        env = environment_in(worktree, self._variables(task))
        if not runtime_named(self.options.runtime).runs_any_command and "PATH" in env:
            env["PATH"] = os.pathsep.join([str(worktree.path / VENV_PROGRAMS), env["PATH"]])
        return env

    def checker(self, task: views.Task | None) -> Checker:
        client, sandbox = self.client, self.confinement.sandbox(task)
        return Checker(client.home, client.team, self.repository, self._variables(task), sandbox, self.options.copy)

    async def try_untouched(self, base: Base, gates: list[Gate]) -> Refused | None:
        """Run set-up and these gates on the base, with no task's work. Gives the failure, if there is one."""
        gatekeeper = Gatekeeper(self.checker(None), self.client, self.client.log)
        try:
            await gatekeeper.check_with_a_retry(base.start, base.gates, gates, None)
        except Refused as refusal:
            if refusal.code != "gate_failed":
                raise
            return refusal
        return None

    async def create_worktree(self, task: views.Task, so_far: Work, config: Gates) -> WarmWorktree:
        journal = Journal(
            clone=str(self.repository.root),
            owner=Watched.of(os.getpid()),
            task=task.id,
            uid=task.uid,
            epoch=task.epoch,
            branch=claim_branch(self.client.team, task, task.epoch),
            start=so_far.start,
            head=so_far.head,
            passed_secrets=task.passed_secrets,
            covers_ci=holds_ci(config),
        )
        return await self.checker(task).open_worktree(journal, config)
