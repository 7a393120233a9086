"""The `[sandbox]` table of .nightcrew.toml."""

import re

from msgspec import Struct
from msgspec.structs import replace

from nightcrew._protocol import views
from nightcrew._protocol.destinations import SETTING_PREFIX, Destination, split_destinations
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused

FIRST_UNPRIVILEGED_PORT = 1024  # Nothing in a box can listen on a lower one.


class SandboxPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    """What runs, set-up and gates are given, beside the worktree and the machine's tools."""

    hosts: tuple[str, ...] = ()
    """The hosts that may be reached besides the run's own vendor, such as `packages.example` or `localhost:5432`."""
    env: tuple[str, ...] = ()
    """The names of the worker's environment variables to pass in. A name may end in `*`."""
    read: tuple[str, ...] = ()
    """Paths outside the worktree that may be read. A path starts from the worker's checkout, unless it starts with `/`
    or `~`. A missing path is passed over."""
    write: tuple[str, ...] = ()
    """Paths outside the worktree that may be written, in the same form as `read`. A missing folder is made."""

    def check(self) -> None:
        for host in self.hosts:
            destination = Destination.parse(host)
            if destination.is_loopback and destination.ports[0] < FIRST_UNPRIVILEGED_PORT:
                message = f"{quote_input(host)} needs a port of {FIRST_UNPRIVILEGED_PORT} or above."
                hint = 'Name each port of the worker\'s machine that a box is to have, as in "localhost:5432".'
                raise Refused("bad_usage", message, hint)
        for name in self.env:
            if not re.fullmatch(r"\w+\*?", name, re.ASCII):
                hint = 'Give names alone, as in `env = ["DATABASE_URL", "APP_*"]`. The worker has their values.'
                fault = "is given a value" if "=" in name else "is not a variable's name"
                raise Refused("bad_usage", f"{quote_input(name.partition('=')[0])} {fault}.", hint)
        for path in (*self.read, *self.write):
            if not path.strip() or "\0" in path:
                raise Refused("bad_usage", f"{quote_input(path)} is not a path.", 'Write one such as "~/data".')


def with_hosts_of_team(policy: SandboxPolicy, team: views.Team, repo_id: str) -> SandboxPolicy:
    """Adds the hosts that people have allowed to the repository with `task approve --for-repo` or `team set`."""
    of_team = split_destinations(team.settings.get(SETTING_PREFIX + repo_id, ""))
    return replace(policy, hosts=(*policy.hosts, *of_team))
