"""The tools for tasks."""

from typing import TYPE_CHECKING, Literal

from msgspec import UNSET
from msgspec.structs import replace

from nightcrew._protocol import commands as c, reviews, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.task_definition import Priority, with_options
from nightcrew._protocol.wire import Command
from nightcrew._protocol.workers import work
from nightcrew_agents._actions.brief import readers_repo
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._actions.tasks.account import Account, warning_of_missing_parts
from nightcrew_agents._actions.tasks.claims import claim_task, finish_task
from nightcrew_agents._actions.tasks.decisions import decision_command
from nightcrew_agents._actions.tasks.editing import add_task, edit_task
from nightcrew_agents._actions.tasks.fields import TypedFields, blanks_cleared
from nightcrew_agents._actions.tasks.handoff import HANDOFF_FIELDS, hand_off
from nightcrew_agents._actions.tasks.relaying import Relayed, pointing_to_the_person, prepare
from nightcrew_agents._mcp.tool import LISTED_MAX, REPLY_BYTES_MAX, Tool, Words, wait_ms
from nightcrew_agents._runtimes import ROLES_FOLDER
from nightcrew_agents._text import for_models
from nightcrew_agents._text.descriptions import VERDICT_NOTED, assumption_reply, revision_outlook, run_report_reply
from nightcrew_agents._text.open_decisions import Verb
from nightcrew_agents._text.repositories import labels_for_tasks

_FOR_A_HANDOFF = ("goal", "decisions", "tried", "next_steps", "conversation")
_DECISIONS: tuple[Verb, ...] = ("approve", "reject", "retry", "unhold")
# The arguments of `task_update` that only some of its actions take.
_TAKEN_BY: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_FOR_A_HANDOFF, ("handoff",)),
    **dict.fromkeys(("options", "assume"), ("ask",)),
    "seen": (*_DECISIONS, "decide"),
}
_ASSIGNMENT = "Whoever wrote this task, the work that it describes is now yours to do."
_WAIT_FOR_ANSWER = "Stop work on it and end your turn. It goes on once there is an answer."

# The end of `task_add`'s description, which is the same for a session and for a worker's run.
FIELDS_HELP = f"""`not_runtime_of`: ids of tasks whose runtime may not do it. `not_before`: a time such as
    2030-01-31T02:00Z, in place of `start_in`. `gates`: checks named in .nightcrew.toml that it must pass.
    `plan_first`: no edits until a plan is approved. `no_change`: it need change no file. `fixes_base`: it mends failing
    gates. `role` (of {ROLES_FOLDER}), `model`, `skill`: what it is done with.
    `tests_first`: its tests may fail until later tasks. `repo`: another repository's id or path."""


class _FieldsWithoutOptions(Tool, kw_only=True):
    """The fields of a task, which `task_add` sets and `task_update` edits. None stands for one that was not given."""

    body: str | None = None
    """What is to be done."""
    after: Words | None = None
    """The ids of the tasks that must be completed first."""
    files: Words | None = None
    """Patterns for the files that are leased with the claim."""
    to: str | None = None
    """The agent or @group that alone may claim the task."""
    priority: Priority | None = None
    """0 is the most urgent. A new task gets 2."""
    parent: str | None = None
    """The task that this one is a subtask of, and which waits for it."""
    repo: str | None = None
    """The task's repository, as an id or the path of a checkout. In an edit, this moves the task."""
    base: str | None = None
    """The branch that the work starts from."""
    start_in: str | None = None
    """A delay, such as `2h`, before which the task is not ready. It cannot be given with `not_before`."""
    not_before: str | None = None
    """A time before which the task is not ready. With no zone, it is in the zone of the server's machine."""
    hold: bool | None = None
    """Whether the task is on hold, so that nobody can claim it."""
    runtimes: Words | None = None
    """The claimer must have one of these runtimes."""
    roles: Words | None = None
    """The claimer must have all of these roles."""
    not_runtime_of: Words | None = None
    """The claimer must not have the runtime that did any of these tasks."""
    gates: Words | None = None
    """Gates of `.nightcrew.toml` that the work must pass, besides those of every task."""

    def given_fields(self) -> TypedFields:
        values = {name: getattr(self, name) for name in ("title", *_TaskFieldsTool.__struct_fields__)}
        return blanks_cleared({name: value for name, value in values.items() if value not in (None, UNSET)})


if TYPE_CHECKING:  # A type checker cannot follow `with_options`.
    _TaskFieldsTool = _FieldsWithoutOptions
else:
    _TaskFieldsTool = with_options(_FieldsWithoutOptions, as_edits=True)


class TaskAdd(_TaskFieldsTool):
    __doc__ = f"""Add a task. `after`: ids that must complete first. `files`: paths or globs that it will change, leased
    with the claim. `to`: a name or @group. `priority`: 0 (most urgent) to 4. `start_in`: a duration. `hold`: not
    claimable yet. `runtimes`, `roles`: what its claimer must be. {FIELDS_HELP}"""

    title: str
    """One line on what is to be done."""

    def run(self, context: ActionContext) -> str:
        task, warnings, unseen_work = add_task(context, self.given_fields())
        return _lines(f"Added {for_models.task_line(task)}", unseen_work, *warnings)


class TaskClaim(Tool):
    """Claim a task and its files before you work on it. With no `id`, the most urgent one that is ready for you.
    `wait` (at most 25s) waits for one."""

    id: str | None = None
    """The task to claim. Without it, the most urgent ready task that fits is claimed."""
    wait: str = ""
    """How long to wait for a task to be ready, such as `20s`."""

    def run(self, context: ActionContext) -> str:
        task, advice = claim_task(context, self.id or None, wait_ms=wait_ms(self.wait))
        ending = "\n" + _lines(*advice, _ASSIGNMENT)
        return f"Claimed {for_models.task_in_full(task, REPLY_BYTES_MAX - 10 - for_models.size(ending))}{ending}"


class TaskUpdate(_TaskFieldsTool):
    """Change a task. `text` is the note, summary (done), plan (propose), question for a person (ask) or reason. Note
    progress as you go, so that another agent can go on if you are cut off. lesson: a short note for all later runs in
    this repository. done runs its gates; land also pushes its files for workers to build on. ask may offer `options`,
    or `assume` an answer and go on. handoff sends this checkout's work to the workers (`id` may be a new title). They
    know nothing of this session, so give the `goal`, `decisions` made, what was `tried` and `next_steps`. Set
    `conversation`, which the team can read, only if the user agrees to attach it. `yes` confirms untracked files, once
    the user has seen the list. revise adds a task to do `text` on top of landed work. decide asks your user to approve,
    reject, answer or retry; `text` is your suggestion. `seen`: the key of what you read.
    For the lead: approve or reject a plan; take_back frees it from its holder. edit replaces the other fields given."""

    id: str
    """The task's id. For `handoff`, it may be the title of a new task."""
    action: Literal[
        "note",
        "lesson",
        "done",
        "land",
        "handoff",
        "release",
        "fail",
        "cancel",
        "retry",
        "revise",
        "hold",
        "unhold",
        "take_back",
        "edit",
        "propose",
        "ask",
        "approve",
        "reject",
        "decide",
    ]
    """What to do. Only `edit` takes all of a task's fields, and `handoff` takes `to`, `base` and `body`."""
    text: str = ""
    """The note, lesson, summary, plan, question, revision, reason or suggestion that the action needs."""
    title: str | None = None
    """For `edit`: a new title."""
    yes: bool = False
    """For `handoff`: send untracked files too."""
    goal: str = ""
    """For `handoff`: what the work is for, and when it is done."""
    decisions: str = ""
    """For `handoff`: what has been decided, and why."""
    tried: str = ""
    """For `handoff`: what was tried, and how it went."""
    next_steps: str = ""
    """For `handoff`: what is left to do."""
    conversation: bool = False
    """For `handoff`: attach the session's conversation, which the whole team can read."""
    options: Words = []
    """For `ask`: answers to offer."""
    assume: str = ""
    """For `ask`: the answer that the work goes on with, so that the task is not held."""
    seen: str = ""
    """For `approve`, `reject`, `retry`, `unhold` and `decide`: the key that `status` or `read` gave. The call is
    refused if the key is no longer current."""

    def run(self, context: ActionContext) -> str | Relayed:
        typed = self.given_fields()
        for name, actions in _TAKEN_BY.items():
            if getattr(self, name) and self.action not in actions:
                hint = "Put it in `text`." if name in _FOR_A_HANDOFF else "Leave it out."
                raise Refused("bad_usage", f"Only {' or '.join(actions)} takes `{name}`.", hint)
        if self.action == "handoff":
            return self._hand_off(context, typed)
        if self.action == "edit":
            task, warnings, _ = edit_task(context, self.id, typed)
            return _lines(for_models.task_line(task), *warnings)
        if typed:
            raise Refused("bad_usage", f"{self.action} does not take `{next(iter(typed))}`.", "Use `text`, or edit.")
        if self.action == "decide":
            return prepare(context, self.id, seen=self.seen or None, suggestion=self.text)
        if self.action in _DECISIONS:
            return self._decide_itself(context, self.action)
        remarks: list[str] = []
        if self.action in ("done", "land"):
            task, remarks = finish_task(context, c.CompleteTask(self.id, self.text), land=self.action == "land")
        else:
            task = context.write(self._single_command())
        if self.action in ("done", "land", "fail") and task.holder:
            return run_report_reply(task)
        if self.action == "revise":
            return _lines(f"Added {for_models.task_line(task)}", revision_outlook(task))
        if self.action == "lesson":
            return "Later runs in this repository will be given that lesson."
        if self.assume:
            return assumption_reply(task)
        if self.action in ("propose", "ask"):
            return _lines(for_models.task_line(task), _WAIT_FOR_ANSWER)
        return _lines(for_models.task_line(task), _quoted("Its files", "\n".join(remarks)))

    def _decide_itself(self, context: ActionContext, verb: Verb) -> str:
        seen = self.seen or None
        command = decision_command(verb, self.id, self.text, seen)
        if verb == "approve" and context.is_run:
            command = work.ApproveTask(self.id, remarks=self.text)
        with pointing_to_the_person(context, self.id, verb, seen):
            task = context.write(command)
        is_a_verdict = verb in ("approve", "reject") and context.is_run and task.awaits_review
        return VERDICT_NOTED if is_a_verdict else for_models.task_line(task)

    def _hand_off(self, context: ActionContext, typed: TypedFields) -> str:
        if others := sorted(typed.keys() - HANDOFF_FIELDS):
            hint = f"It takes {', '.join(_FOR_A_HANDOFF)}, text, to, base, body and yes."
            raise Refused("bad_usage", f"handoff does not take `{others[0]}`.", hint)
        note = Account(self.goal, self.decisions, self.tried, self.next_steps, self.text).as_note()
        remarks: list[str] = []
        context = replace(context, report=remarks.append)
        task, sent = hand_off(context, self.id, typed, note=note, conversation=self.conversation, confirmed=self.yes)
        return _lines(
            f"Handed off {for_models.task_line(task)}",
            warning_of_missing_parts(task, 'task_update(id="{id}", action="note", text="{text}")'),
            _quoted("What was sent, which your user should be told", _lines(*remarks, sent.listing())),
        )

    def _single_command(self) -> Command[views.Task]:
        id, text = self.id, self.text
        options = tuple(filter(None, [self.options] if isinstance(self.options, str) else self.options))
        return {
            "note": c.NoteTask(id, text),
            "lesson": c.NoteTask(id, text, lesson=True),
            "release": c.ReleaseTask(id, text),
            "fail": c.FailTask(id, text),
            "cancel": c.CancelTask(id, text),
            "revise": reviews.ReviseTask(id, text),
            "hold": c.HoldTask(id, text),
            "take_back": c.ReclaimTask(id, text),
            "propose": work.ProposePlan(id, text),
            "ask": work.AskQuestion(id, text, options=options, assume=self.assume or None),
        }[self.action]


class TaskList(Tool):
    """List tasks, by default the open ones. `cursor` goes on from an earlier list."""

    read_only = True
    only: c.TaskFilter = "open"
    """Which tasks to list."""
    cursor: str | None = None
    """Where to go on from, as the end of an earlier list gives it."""

    def run(self, context: ActionContext) -> str:
        query = c.ListTasks(self.only, clip=True, cursor=self.cursor or None, limit=LISTED_MAX)
        page = context.client.call(query)
        repos = labels_for_tasks(page.items, readers_repo(context))

        def line(task: views.Task) -> str:
            return for_models.in_repo(repos.of_task(task), for_models.task_line(task))

        fits = len(for_models.fitting(map(line, page.items), REPLY_BYTES_MAX - 200))
        if fits < len(page.items):  # Ask again for as many as fit, so that the cursor points just past them.
            query.limit = fits
            page = context.client.call(query)
        how_to_go_on = f": list again with cursor={page.cursor}"
        return for_models.listing(page, line, REPLY_BYTES_MAX, how_to_go_on) or "No such tasks."


def _lines(*parts: str) -> str:
    return "\n".join(part for part in parts if part)


def _quoted(title: str, text: str) -> str:
    """Names of files and subjects of commits are anybody's words, so they are shown as a quotation."""
    return f"{title}:\n{for_models.block(text, REPLY_BYTES_MAX - 2000)[0]}" if text else ""
