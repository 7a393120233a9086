"""Fitting a role and a model to a runtime, with remarks for the person on what the runtime cannot honour."""

import re
from collections.abc import Sequence
from pathlib import Path

from nightcrew_agents._roles.finding import Skill
from nightcrew_agents._runtimes import ROLES_RUNTIME, RUNTIMES, runtime_named
from nightcrew_agents._runtimes.role import Role


def runtime_of_model(model: str) -> str | None:
    for name, runtime in RUNTIMES.items():
        if runtime.model_pattern and re.match(runtime.model_pattern, model, re.IGNORECASE):
            return name
    return None


def chosen_model(runtime: str, *wishes: str | Role | None) -> tuple[str | None, list[str]]:
    """The first of the wished models that the runtime can run, and a remark on each that was passed over.

    An unknown model is taken on trust, unless it is a role's: role files are written for `ROLES_RUNTIME`.
    """
    remarks: list[str] = []
    for wish in wishes:
        model = wish.model if isinstance(wish, Role) else wish
        if not model:
            continue
        presumed_runtime = ROLES_RUNTIME.name if isinstance(wish, Role) else runtime
        if runtime_named(runtime).runs_any_command or (runtime_of_model(model) or presumed_runtime) == runtime:
            return model, remarks
        remarks.append(f"{runtime} cannot run the model {model}, so that is not used.")
    return None, remarks


def shortfalls(role: Role, runtime: str, *, interactive: bool = False) -> list[str]:
    """A remark on each part of the role that will not hold."""
    faults = []
    if unenforced := runtime_named(runtime).unenforced_tools(role, interactive):
        faults.append(f"has no {', '.join(unenforced)}. {runtime} is told so, but cannot be held to it.")
    if role.patterns:
        faults.append(f"has tool patterns, which are told but not enforced: {', '.join(role.patterns)}.")
    others = [tool for tool in role.tools or () if tool.startswith("mcp__") and not tool.startswith("mcp__nightcrew")]
    if others and not interactive:
        faults.append(f"names MCP tools that it does not add: {', '.join(others)}.")
    if role.unused:
        faults.append(f"sets {', '.join(role.unused)}, which nightcrew does not use.")
    return [f"The role {role.name} {fault}" for fault in faults]


def missing_skills(role: Role, found: Sequence[Skill]) -> list[str]:
    found_names = {skill.name for skill in found}
    if missing := [name for name in role.skills if name not in found_names]:
        return [f"The role {role.name} names skills that are not installed: {', '.join(missing)}."]
    return []


def role_text(role: Role) -> str:
    parts = [f"You work in the role {role.name}.", role.prompt]
    if role.tools is not None:
        parts.append(f"Beside the nightcrew tools, use only these or their like: {', '.join(role.tools) or 'none'}.")
    if role.disallowed:
        parts.append(f"Do not use these or their like: {', '.join(role.disallowed)}.")
    return "\n\n".join(filter(None, parts))


def skill_text(skill: Skill, folder: Path | None, subject: str) -> str:
    where = f", whose files are in {folder}" if folder else ""
    return f"Follow the skill {skill.name}{where}:\n\n{skill.text.replace('$ARGUMENTS', subject)}"
