"""What each runtime can honour of a role and a model, and the words for what it cannot."""

import re
from collections.abc import Sequence
from pathlib import Path

from nightcrew_agents._roles.definition import Role
from nightcrew_agents._roles.finding import Skill

# Claude Code's tools that a role can withhold, each with Gemini's for the same job.
TOOLS = {
    "Read": ("read_file", "read_many_files"),
    "Glob": ("glob", "list_directory"),
    "Grep": ("grep_search",),
    "Edit": ("replace",),
    "Write": ("write_file",),
    "Bash": ("run_shell_command",),
    "WebFetch": ("web_fetch",),
    "WebSearch": ("google_web_search",),
}
_MODELS = {
    "claude": re.compile(r"(opus|opusplan|sonnet|haiku)(\[\w+\])?$|claude-", re.IGNORECASE),
    "codex": re.compile(r"gpt-|codex-|o\d(-|$)", re.IGNORECASE),
    "gemini": re.compile(r"gemini-|(pro|flash|flash-lite)$", re.IGNORECASE),
}


def withheld(role: Role | None) -> list[str]:
    return [tool for tool in TOOLS if role and not role.allows(tool)]


def only_reads(role: Role | None) -> bool:
    return role is not None and not (role.edits or role.allows("Bash"))


def vendor_of(model: str) -> str | None:
    return next((vendor for vendor, pattern in _MODELS.items() if pattern.match(model)), None)


def chosen_model(runtime: str, *wishes: str | Role | None) -> tuple[str | None, list[str]]:
    """The first that this runtime can run, and a word on each that was passed over.

    A name that no vendor is known by is taken on trust, unless it is from a role, whose file was written for Claude.
    """
    remarks: list[str] = []
    for wish in wishes:
        model, presumed = (wish.model, "claude") if isinstance(wish, Role) else (wish, runtime)
        if model and (runtime == "exec" or (vendor_of(model) or presumed) == runtime):
            return model, remarks
        if model:
            remarks.append(f"{runtime} cannot run the model {model}, so that is not used.")
    return None, remarks


def _unenforced(role: Role, runtime: str, interactive: bool) -> list[str]:
    if runtime == "codex":  # It reads, searches and edits through one shell, so its sandbox is all or nothing.
        enforced = {"WebFetch", "WebSearch", *(("Edit", "Write") if only_reads(role) else ())}
        return [tool for tool in withheld(role) if tool not in enforced]
    return withheld(role) if runtime == "exec" or (runtime == "gemini" and interactive) else []


def shortfalls(role: Role, runtime: str, *, interactive: bool = False) -> list[str]:
    unenforced, opening = _unenforced(role, runtime, interactive), f"The role {role.name}"
    others = [tool for tool in role.tools or () if tool.startswith("mcp__") and not tool.startswith("mcp__nightcrew")]
    remarks = [
        unenforced and f"{opening} has no {', '.join(unenforced)}. {runtime} is told so, but cannot be held to it.",
        role.patterns and f"{opening} has tool patterns, which are told but not enforced: {', '.join(role.patterns)}.",
        others and not interactive and f"{opening} names MCP tools that it does not add: {', '.join(others)}.",
        role.unused and f"{opening} sets {', '.join(role.unused)}, which nightcrew does not use.",
    ]
    return [remark for remark in remarks if isinstance(remark, str)]


def role_text(role: Role) -> str:
    limits = [
        f"Beside the nightcrew tools, use only these or their like: {', '.join(role.tools) or 'none'}."
        if role.tools is not None
        else "",
        f"Do not use these or their like: {', '.join(role.disallowed)}." if role.disallowed else "",
    ]
    return "\n\n".join(filter(None, [f"You work in the role {role.name}.", role.prompt, *limits]))


def skill_text(skill: Skill, folder: Path | None, subject: str) -> str:
    where = f", whose files are in {folder}" if folder else ""
    return f"Follow the skill {skill.name}{where}:\n\n{skill.text.replace('$ARGUMENTS', subject)}"


def missing_skills(role: Role, found: Sequence[Skill]) -> list[str]:
    missing = [name for name in role.skills if name not in {skill.name for skill in found}]
    return [f"The role {role.name} names skills that are not installed: {', '.join(missing)}."] * bool(missing)
