"""The `plan` commands for pipelines and their schedules."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import asdict
from typer import Argument, Option

from nightcrew._protocol import plans
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import format_duration, instant, parse_duration
from nightcrew_agents._actions.plans.stopping import cancel_run, end_schedule
from nightcrew_agents._cli.invocation import Invocation, WriteInvocation
from nightcrew_agents._cli.tasks.options import Base
from nightcrew_agents._plans.pipelines import catalog
from nightcrew_agents._plans.pipelines.definition import Pipeline, read_pipeline
from nightcrew_agents._plans.pipelines.parameters import as_text
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.safe import clock, counted, one_line, several
from nightcrew_agents._text.typed_values import time_or_duration

if TYPE_CHECKING:
    from nightcrew_agents._actions.plans.pipelines import PipelineResult
    from nightcrew_agents._plans.pipelines.expansion import Stage

Name = Annotated[str, Argument(metavar="NAME", help="One that `plan pipelines` lists, or a file's path.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set a parameter. Repeatable.")]


def run(
    cli: WriteInvocation,
    pipeline: Name,
    settings: Settings = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show its stages, and add nothing.")] = False,
    hold: Annotated[bool, Option("--hold", help="Start nothing until `task unhold` of its first task.")] = False,
    at: Annotated[str | None, Option(metavar="TIME", help="Start at a time such as 02:00, or after a delay.")] = None,
    every: Annotated[str | None, Option(metavar="DURATION", help="Repeat it this often, until `plan stop`.")] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="A name for the run or schedule. By default, the pipeline's.")
    ] = None,
    base: Base = None,
) -> None:
    """Add a pipeline's tasks to the board, once or on a schedule.

    The JSON has `pipeline`, `run`, `parameters`, `tasks`, `schedule` and `warnings`.

    See docs/reference/pipelines.md.
    """
    from nightcrew_agents._actions.plans.pipelines import RunOptions, configure, run_pipeline, schedule_pipeline

    if hold and every is not None:
        raise Refused("bad_usage", "A schedule cannot be held.", "Give its first time with --at, or leave --every out.")
    configured = configure(cli.project, pipeline, settings or ())
    every_ms = None if every is None else parse_duration(every)
    start_at, start_in_ms = time_or_duration(at, lambda: cli.now, cli.out.tz, past=False)
    options = RunOptions(name, base, start_at, start_in_ms, dry_run=dry_run)
    if every_ms is None:
        result = run_pipeline(cli.context, configured, options, hold=hold)
    else:
        result = schedule_pipeline(cli.context, configured, options, every_ms=every_ms)
    text = _run_text(cli, result, every_ms, dry_run=dry_run)
    if not cli.out.as_json:
        for warning in result.expansion.warnings:
            say(warning)
    value = {
        "pipeline": configured.pipeline.name,
        "run": result.name if result.ids else None,
        "parameters": configured.values,
        "tasks": [_task_value(task, result) for task in result.tasks],
        "schedule": result.schedule,
        "warnings": result.expansion.warnings,
    }
    cli.out.answer(value, text)


def _run_text(cli: Invocation, result: "PipelineResult", every_ms: int | None, *, dry_run: bool) -> str:
    start, schedule = result.start, result.schedule
    if schedule:
        verb = "Replaced the schedule" if result.replaced_schedule else "Scheduled"
        lines = [f"{verb} {result.name}: {_schedule_line(cli, schedule)}."]
    else:
        verb = "Would add" if dry_run else "Added"
        often = "" if every_ms is None else f" every {format_duration(every_ms)}"
        lines = [f"{verb} {counted(len(result.tasks), 'task')}{often} for {result.expansion.pipeline.name}."]
    lines += [f"  {_stage_line(stage, result.ids)}" for stage in result.expansion.stages.values()]
    if start and start.hold and not dry_run:
        lines.append(f"It is held until `nightcrew task unhold {result.ids[start.key]}`.")
    if start and start.not_before:
        lines.append(f"It starts no sooner than {clock(instant(start.not_before), cli.now, cli.out.tz)}.")
    if start and start.start_in_ms:
        lines.append(f"It starts no sooner than {format_duration(start.start_in_ms)} from now.")
    if not dry_run:
        lines.append(f"`nightcrew plan stop {result.name}` {'ends the schedule' if schedule else 'cancels it'}.")
    return "\n".join(lines)


def _task_value(task: plans.Planned, result: "PipelineResult") -> dict[str, Any]:
    """Other tasks are named by their ids or, until they have ids, by their `source_id`."""
    prefix = result.expansion.prefix

    def named(keys: tuple[str, ...]) -> list[str]:
        return [result.ids.get(key, key.removeprefix(prefix)) for key in keys]

    fields = {field: value for field, value in asdict(task).items() if field not in ("key", "state")}
    needs = asdict(task.needs) | {"not_runtime_of": named(task.needs.not_runtime_of)}
    identity = {"id": result.ids.get(task.key), "source_id": task.key.removeprefix(prefix)}
    return identity | fields | {"after": named(task.after), "needs": needs}


def _stage_line(stage: "Stage", ids: dict[str, str]) -> str:
    first, last = stage.tasks[0], stage.tasks[-1]
    size = counted(len(stage.tasks), "task")
    if ids:
        size += f" ({ids[first.key]})" if first is last else f" ({ids[first.key]} to {ids[last.key]})"
    if stage.file_count:
        size += f" over {counted(stage.file_count, 'file')}"
    facts = [size]
    if stage.after:
        facts.append(f"after {several(stage.after)}")
    if to_approve := next((task for task in (stage.entry, first) if task and task.approval), None):
        facts.append(f"once a person approves {ids.get(to_approve.key, 'it')}")
    if stage.not_runtime_of:
        facts.append(f"by another vendor than {several(stage.not_runtime_of)}")
    if first.gates:
        facts.append(f"must pass {several(first.gates)}")
    return f"{stage.id}: {', '.join(facts)}"


def _schedule_line(cli: Invocation, schedule: plans.Schedule) -> str:
    facts = [
        f"{counted(schedule.tasks, 'task')} every {format_duration(schedule.every_ms)}",
        f"{counted(schedule.runs, 'run')} so far",
        f"next at {clock(schedule.next_run_at, cli.now, cli.out.tz)}",
    ]
    if schedule.waiting_for:
        facts.append(f"once its last run has ended ({several(schedule.waiting_for)})")
    return ", ".join(facts)


def pipelines(cli: Invocation) -> None:
    """List the pipelines that `plan run` knows, with their parameters."""
    items: list[dict[str, Any]] = []
    lines = []
    for name, file in catalog.files_by_name(cli.project).items():
        shipped = file.parent == catalog.SHIPPED
        item = {"name": name, "file": str(file), "shipped": shipped, "description": "", "parameters": {}, "error": None}
        try:
            pipeline = read_pipeline(file)
        except Refused as refusal:
            items.append(item | {"error": refusal.message})
            lines += [f"{name} cannot be used. {refusal.message}", ""]
        else:
            items.append(item | {"description": pipeline.description, "parameters": pipeline.parameters})
            lines += [name if shipped else f"{name} ({catalog.FOLDER / file.name})", *_described(pipeline), ""]
    cli.out.answer(items, "\n".join([*lines, "`nightcrew plan run NAME --set KEY=VALUE` starts one."]))


def _described(pipeline: Pipeline) -> list[str]:
    lines = [f"  {one_line(pipeline.description, 200)}"] if pipeline.description else []
    width = max(map(len, pipeline.parameters), default=0)
    for name, parameter in pipeline.parameters.items():
        default = "required" if parameter.default is None else one_line(as_text(parameter.default), 40)
        about = one_line(parameter.about, 200)
        if default:
            about = f"{about} [{default}]".lstrip()
        lines.append(f"    {name:{width}}  {about}".rstrip())
    return lines


def show(cli: Invocation, pipeline: Name) -> None:
    """Print a pipeline's TOML, to copy into `.nightcrew/pipelines/` and change."""
    found = read_pipeline(catalog.locate(pipeline, cli.project))
    cli.out.answer({"name": found.name, "file": str(found.file), "toml": found.text}, found.text.removesuffix("\n"))


def schedules(cli: Invocation) -> None:
    """List the pipelines that repeat.

    The JSON is an array of objects with `name`, `repo`, `by`, `every_ms`, `tasks`, `runs`, `last_run_at`, `next_run_at`
    and `waiting_for`.
    """
    found = cli.client.call(plans.ListSchedules())
    lines = [f"{each.name} ({each.repo}, by {each.by}): {_schedule_line(cli, each)}." for each in found]
    cli.out.answer(found, "\n".join(lines) or "No schedules. `nightcrew plan run NAME --every 1d` makes one.")


def stop(
    cli: Invocation,
    name: Annotated[str, Argument(metavar="NAME", help="A schedule, or one run such as spec-drift@3.")],
) -> None:
    """End a schedule, or cancel what is left of one run.

    The JSON is the schedule, or for one run `run`, `cancelled` and `kept`.
    """
    name = name.lower()
    if "@" in name:
        cancelled, kept = cancel_run(cli.context, name)
        lines = [f"Cancelled {counted(len(cancelled), 'task')} of {name}."]
        lines += [refusal.message for refusal in kept.values()]
        cli.out.answer({"run": name, "cancelled": cancelled, "kept": list(kept)}, "\n".join(lines))
    else:
        ended = end_schedule(cli.context, name)
        text = f"Ended the schedule {name}."
        if ended.waiting_for:
            text += f" Its last run goes on: `nightcrew plan stop {name}@{ended.runs}` cancels that."
        cli.out.answer(ended, text)


COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "pipelines": pipelines,
    "show": show,
    "schedules": schedules,
    "stop": stop,
}
