"""Whether a worker confines its runs, set-up and gates in one repository, and by which policy."""

import asyncio

from msgspec.structs import replace

from nightcrew._protocol import commands as c, views
from nightcrew._protocol.destinations import Destination
from nightcrew_agents._execution.box.bubblewrap import require_bubblewrap
from nightcrew_agents._execution.box.policy import SandboxPolicy, with_hosts_of_team
from nightcrew_agents._execution.gates import Gates
from nightcrew_agents._runtimes import runtime_named
from nightcrew_agents._sandbox.run_socket import RunIdentity
from nightcrew_agents._sandbox.sandbox import Sandbox
from nightcrew_agents._worker.client import WorkerClient
from nightcrew_agents._worker.options import Options


class Confinement:
    def __init__(self, client: WorkerClient, options: Options, repo_id: str) -> None:
        self._client, self._options, self._repo_id = client, options, repo_id
        self.of_default_base: SandboxPolicy | None = None  # as it was last read
        self._not_needed: set[Destination] = set()
        self._team: views.Team | None = None  # as it was last heard of

    @property
    def why_unconfined(self) -> str:
        """Empty if the tasks on the default base are confined."""
        options = self._options
        if options.sandbox is not None:
            return "" if options.sandbox else "it was started with --no-sandbox"
        if runtime_named(options.runtime).runs_any_command:
            return f"a worker of the runtime {options.runtime} is confined only by --sandbox"
        return "" if self.of_default_base else f"the default branch of {self._repo_id} has no [sandbox] table"

    async def check_machine(self) -> None:
        """Refuses if a sandbox is wanted and cannot be had."""
        if not self.why_unconfined:
            await asyncio.to_thread(require_bubblewrap)

    def sandbox(self, task: views.Task | None) -> Sandbox:
        """For one claim, or for one check of a base."""
        client = self._client

        async def choose_policy(config: Gates) -> SandboxPolicy | None:
            policy = self._policy(config)
            if policy is None:
                return None
            if team := await client.try_call(c.ShowTeam()):  # Work goes on while the hub is silent.
                [self._team] = team
            if self._team:
                policy = with_hosts_of_team(policy, self._team, self._repo_id)
            return replace(policy, hosts=(*policy.hosts, *task.allowed_hosts)) if task else policy

        identity = RunIdentity(client.team, client.actor, self._options.runtime)
        return Sandbox(client.home, choose_policy, identity, not_needed=self._not_needed)

    def _policy(self, config: Gates) -> SandboxPolicy | None:
        """A base with no table takes the default base's. Or a run could get out by adding a task on an old branch."""
        options = self._options
        of_repository = config.sandbox or self.of_default_base
        if options.sandbox:
            return of_repository or SandboxPolicy()
        if options.sandbox is False or runtime_named(options.runtime).runs_any_command:
            return None
        return of_repository
