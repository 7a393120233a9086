"""A repository's set-up command and gates: reading them from .nightcrew.toml, and running them."""

import contextlib
import hashlib
import re
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import msgspec

from nightcrew._host.home import Home
from nightcrew._host.project import FILE_NAME, TOP_KEYS, Project
from nightcrew._host.toml_text import parse_toml
from nightcrew._protocol.failures import GAP, certainty, shorten
from nightcrew._protocol.flags import FlagKind
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import format_duration, parse_duration
from nightcrew._protocol.workers.submissions import ROUNDS_MAX, ReviewPolicy
from nightcrew_agents._execution.box.policy import SandboxPolicy
from nightcrew_agents._execution.children import OnLine, run_child
from nightcrew_agents._execution.forge_policy import ForgePolicy, parse_forge_policy
from nightcrew_agents._execution.locks import wait_for_lock
from nightcrew_agents._execution.project_keys import did_you_mean, refuse_mistaken_keys
from nightcrew_agents._execution.slots import rank_by_arrival, slot
from nightcrew_agents._text.safe import several

if TYPE_CHECKING:
    from nightcrew_agents._execution.box.box import Box

_DEFAULT_TIMEOUT = "30m"
_OUTPUT_CHARS_MAX = 6000  # in the report of a failure
_COLOUR = r"\x1b\[[0-9;]*[A-Za-z]"  # Some test runners colour their output even in a pipe.


class Gate(NamedTuple):
    name: str
    command: str
    timeout_ms: int
    serial: bool  # only one at a time on a machine, as for tests that need a fixed port


class GateFailed(Refused):
    """`status` is the command's exit status, or None if it ran out of time. `output` is shortened for a report."""

    def __init__(self, gate: Gate, status: int | None, output: str, refused_hosts: Sequence[str] = ()) -> None:
        what = "Set-up" if gate.name == "setup" else f"The gate {gate.name}"
        how = f"ran past {format_duration(gate.timeout_ms)}" if status is None else f"exited with {status}"
        message = f"{what} (`{gate.command}`) {how}."
        if refused_hosts:
            message += f" The sandbox refused it {several(refused_hosts)}, which [sandbox] hosts does not list."
        if output:
            message += f" Its output ends:\n{output}"
        super().__init__("gate_failed", message, "Mend what it reports, and try again.", gate=gate.name)
        self.gate, self.status, self.output = gate, status, output


class _GateTable(msgspec.Struct, forbid_unknown_fields=True):
    run: str
    """The command, which `/bin/sh -c` runs in the folder that holds the file. The gate passes if it exits 0."""
    timeout: str = _DEFAULT_TIMEOUT
    """A gate that runs for longer than this fails, and every process that it started is ended."""
    serial: bool = False
    """Whether gates of this name run one at a time on a machine, as tests that need a fixed port must. Waiting does not
    count against the timeout. An evidence run gives way to the landing queue."""


class _OnTable(msgspec.Struct, forbid_unknown_fields=True):
    task_created: list[str] = []
    """The gates that must pass before a task is added."""
    task_completed: list[str] = []
    """The gates that every task's work must pass before the task is done."""
    teammate_idle: list[str] = []
    """The gates that run after a coding session's turn ends. A failure wakes the session."""


class _ProjectFile(msgspec.Struct):
    setup: object = None
    """A command that prepares a worktree, such as `make venv`. Workers run it before each run and each check. It may be
    a table with the keys of a gate."""
    copy: list[str] = []
    """Ignored files or folders, such as `.env`, that each worktree gets from this machine's checkout. Paths start at
    the repository's top. A copy never replaces a tracked file and is never committed, but a run can read it. A path
    that the checkout lacks is passed over."""
    gates: dict[str, object] = {}
    """Each key is the name of a gate, and case does not tell names apart. The value is a command, as in `lint = "ruff
    check ."`, or a table with the keys below, as in `tests = { run = "pytest -q", timeout = "10m" }`."""
    on: _OnTable = msgspec.field(default_factory=_OnTable)
    """This table names the gates that run at each moment, in order. See docs/reference/gates.md#when-they-run."""
    sandbox: dict[str, object] | None = None
    """With this table, even an empty one, workers confine each run, set-up and gate. See docs/reference/sandbox.md."""
    review: dict[str, object] | None = None
    """With this table, even an empty one, finished work gets evidence runs before it lands. Its keys add a reviewer and
    a person's approval. See docs/reference/review.md."""
    forge: dict[str, object] | None = None
    """With this table, workers follow the repository's issues and pull requests on GitHub, Gitea or Forgejo. See
    docs/reference/forges.md."""


class Gates(NamedTuple):
    setup: Gate | None
    by_name: dict[str, Gate]
    on: dict[str, list[str]]  # the names of the gates for each moment, such as task_completed
    source: str  # where they were read, for messages
    copy: Sequence[str] = ()  # ignored files of the person's checkout that each worktree needs
    sandbox: SandboxPolicy | None = None
    review: ReviewPolicy | None = None
    forge: ForgePolicy | None = None
    unknown_keys: Sequence[str] = ()  # at the top of the file; they have no effect in this release

    def named(self, names: Iterable[str]) -> list[Gate]:
        wanted = list(dict.fromkeys(name.lower() for name in names))
        if unknown := [name for name in wanted if name not in self.by_name]:
            known = f"It has {', '.join(self.by_name)}." if self.by_name else "It has none."
            message = f"{self.source} has no gate named {unknown[0]!r}."
            hint = f"{did_you_mean(unknown[0], self.by_name)}{known} Add it under [gates], or correct the name."
            raise Refused("unknown_gate", message, hint)
        return [self.by_name[name] for name in wanted]

    def when(self, moment: str, also: Iterable[str] = ()) -> list[Gate]:
        """The gates that [on] gives for the moment, and then those named in `also`."""
        return self.named([*self.on[moment], *also])


def _cause(error: Exception) -> str:
    """msgspec's words for a wrong type, in TOML's."""
    text = str(error).rstrip(".").replace("`$.", "`").replace(" | null", "")
    for theirs, ours in (("object", "table"), ("array", "list"), ("str", "string")):
        text = re.sub(rf"(Expected `|got `|\| ){theirs}\b", rf"\1{ours}", text)
    return text


def _gate(name: str, given: object, what: str, source: str) -> Gate:
    try:
        table = _GateTable(given) if isinstance(given, str) else msgspec.convert(given, _GateTable)
        return Gate(name.lower(), table.run, parse_duration(table.timeout), table.serial)
    except (msgspec.ValidationError, Refused) as error:
        cause = _cause(error) if isinstance(given, dict) else "it is neither a command in quotes nor a table"
        hint = f'Write `{name} = "pytest -q"`, or `{name} = {{ run = "pytest -q", timeout = "10m", serial = true }}`.'
        raise Refused("bad_config", f"{what} in {source} cannot be read: {cause}.", hint) from None


def _gates_by_name(given: dict[str, object], source: str) -> dict[str, Gate]:
    gates = [_gate(name, each, f"The gate {name!r}", source) for name, each in given.items()]
    for gate in gates:
        if all(not line.strip() or line.lstrip().startswith("#") for line in gate.command.splitlines()):
            message = f"The gate {gate.name!r} in {source} has an empty command, so it would pass any work."
            raise Refused("bad_config", message, "Give it a command, or take it out of [gates] and [on].")
    return {gate.name: gate for gate in gates}


def _document(data: bytes, source: str) -> dict[str, Any]:
    try:
        return parse_toml(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Refused("bad_config", f"{source} is not UTF-8 text.", "Save it again as UTF-8.") from None
    except ValueError as error:
        hint = "Correct that line, or restore it from git."
        raise Refused("bad_config", f"{source} is not valid TOML: {error}.", hint) from None


def _sandbox_policy(table: dict[str, object], source: str) -> SandboxPolicy:
    try:
        policy = msgspec.convert(table, SandboxPolicy)
        policy.check()
    except msgspec.ValidationError as error:
        hint = 'It has `hosts`, `env`, `read` and `write`. Each is a list, as in `hosts = ["packages.example"]`.'
        raise Refused("bad_config", f"[sandbox] in {source} cannot be read: {error}.", hint) from None
    except Refused as refusal:
        message = f"[sandbox] in {source} cannot be read: {refusal.message}"
        raise Refused("bad_config", message, refusal.hint) from None
    return policy


def _review_policy(table: dict[str, object], source: str) -> ReviewPolicy:
    try:
        policy = msgspec.convert(table, ReviewPolicy)
    except msgspec.ValidationError as error:
        hint = (
            f'It has `by` ("other" or "any"), `rounds` (1 to {ROUNDS_MAX}) and `hold` (a list, as in `hold = ["ci"]`).'
        )
        raise Refused("bad_config", f"[review] in {source} cannot be read: {error}.", hint) from None
    kinds = [kind.value for kind in FlagKind if kind != FlagKind.UNREVIEWED]  # Only a person lands work unreviewed.
    if unknown := [kind for kind in policy.hold if kind not in kinds]:
        message = f"`hold` under [review] in {source} names {unknown[0]!r}, which is no kind of flag that can wait."
        raise Refused("bad_config", message, f"The kinds are {', '.join(kinds)}.")
    return policy


def parse_gates(data: bytes, source: str) -> Gates:
    document = _document(data, source)
    refuse_mistaken_keys(document, source)
    try:
        file = msgspec.convert(document, _ProjectFile)
    except msgspec.ValidationError as error:
        hint = 'Tables are written as [gates], and lists as in `task_completed = ["tests"]`.'
        raise Refused("bad_config", f"{source} cannot be read: {_cause(error)}.", hint) from None
    by_name = _gates_by_name(file.gates, source)
    setup = None if file.setup in (None, "") else _gate("setup", file.setup, "`setup`", source)
    for path in map(PurePosixPath, file.copy):
        if path.is_absolute() or not path.parts or {"..", ".git"}.intersection(path.parts):
            message = f"`copy` in {source} names {str(path)!r}, which is not among the repository's files."
            raise Refused("bad_config", message, 'Give paths from its top folder, as in `copy = [".env"]`.')
    sandbox = None if file.sandbox is None else _sandbox_policy(file.sandbox, source)
    review = None if file.review is None else _review_policy(file.review, source)
    forge = None if file.forge is None else parse_forge_policy(file.forge, source)
    unknown_keys = [key for key in document if key not in TOP_KEYS]
    gates = Gates(
        setup, by_name, msgspec.structs.asdict(file.on), source, file.copy, sandbox, review, forge, unknown_keys
    )
    gates.named(name for names in gates.on.values() for name in names)  # Refuses an unknown name under [on].
    return gates


def gates_of(project: Project) -> Gates:
    file = project.gates_file
    return parse_gates(file.read_bytes() if file else b"", str(file or project.root / FILE_NAME))


class _FailureOutput:
    """What a failure's report needs of output of any length: its end, and the earlier lines that state a cause."""

    _LAST_LINES = 500
    _CAUSES_OF_A_KIND = 10
    _LINES_AFTER_A_CAUSE = 3  # Some tools give the message below the line that announces it.

    def __init__(self, on_line: OnLine) -> None:
        self._on_line = on_line
        self._last: deque[str] = deque()
        self._earlier: list[str] = []
        self._causes_by_certainty: Counter[int] = Counter()
        self._lines_wanted = 0

    def add(self, line: str) -> None:
        line = re.sub(_COLOUR, "", line)
        self._on_line(line)
        self._last.append(line[-_OUTPUT_CHARS_MAX:])
        if len(self._last) > self._LAST_LINES:
            self._keep_if_cause(self._last.popleft())

    def _keep_if_cause(self, line: str) -> None:
        if kind := certainty(line):
            self._causes_by_certainty[kind] += 1
            if self._causes_by_certainty[kind] <= self._CAUSES_OF_A_KIND:
                self._lines_wanted = 1 + self._LINES_AFTER_A_CAUSE
        if self._lines_wanted:
            self._lines_wanted -= 1
            self._earlier.append(line)

    def report(self) -> str:
        end = "\n".join(self._last).strip()
        whole = "\n".join(self._earlier) + GAP + end if self._earlier else end
        return shorten(whole, _OUTPUT_CHARS_MAX, keep_start=False)


@contextlib.asynccontextmanager
async def _serial_lock(home: Home, gate: Gate, rank: int) -> AsyncIterator[list[TextIO]]:
    """Takes a serial gate's lock on this machine, and gives the locked files, which are for the gate's warden to hold.

    The slot only puts those who wait in order. The lock lasts for as long as the gate's processes do.
    """
    if not gate.serial:
        yield []
        return
    name = f"gate-{hashlib.sha256(gate.name.encode()).hexdigest()[:16]}"
    async with slot(home.run / name, 1, rank):
        with (home.run / f"{name}.lock").open("w") as lock:
            await wait_for_lock(lock.fileno())
            yield [lock]


async def run_gates(
    home: Home,
    gates: Sequence[Gate],
    *,
    cwd: Path,
    env: dict[str, str],
    stdin: bytes = b"",
    on_line: OnLine = lambda line: None,
    keep_open: Sequence[int] = (),
    box: "Box | None" = None,
    rank: int | None = None,
) -> None:
    """Run the gates in order, and refuse with the output of the first that fails. Cancel the call to stop them.

    Of those that wait for a serial gate, the lowest `rank` goes first.
    """
    for gate in gates:
        async with _serial_lock(home, gate, rank or rank_by_arrival()) as locks:
            on_line(f"$ {gate.command}")
            output = _FailureOutput(on_line)
            ended = await run_child(
                ["/bin/sh", "-c", gate.command],
                cwd=cwd,
                env=env,
                timeout_s=gate.timeout_ms / 1000,
                stdin=stdin,
                on_stderr=output.add,
                keep_open=keep_open,
                hand_over=locks,
                box=box,
            )
        if ended.status:
            refused_hosts = [str(host) for host in box.network.refused] if box else []
            raise GateFailed(gate, None if ended.cut_short else ended.status, output.report(), refused_hosts)
