"""A run's profile: its role, its model and its skills."""

from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol import views
from nightcrew_agents._git.landed.bases import Base
from nightcrew_agents._git.running.output import batch_contents, split_nul
from nightcrew_agents._roles import fitting
from nightcrew_agents._roles.definition import parse_role
from nightcrew_agents._roles.finding import Skill, file_of_role, find_role, find_skill, is_markdown, no_role, no_skill
from nightcrew_agents._runtimes import ROLES_FOLDER
from nightcrew_agents._runtimes.role import Role
from nightcrew_agents._worker.workspace import Workspace


class RunProfile(NamedTuple):
    role: Role | None
    model: str | None
    skills: list[Skill]
    remarks: list[str]  # on what was asked for and cannot be had

    @property
    def needs_no_change(self) -> bool:
        return self.role is not None and not self.role.edits

    def __str__(self) -> str:
        parts = [f"the role {self.role.name} ({self.role.origin})"] if self.role else []
        if self.model:
            parts.append(f"the model {self.model}")
        return ", ".join([*parts, *(f"the skill {skill.name} ({skill.file})" for skill in self.skills)])

    def for_prompt(self, folder: Path, task: views.Task) -> str:
        """Each skill's files are copied into `folder`, since a CLI that may read a folder may also write to it."""
        parts = [fitting.role_text(self.role)] if self.role else []
        for number, skill in enumerate(self.skills, 1):
            copy = None
            if skill.folder:
                copy = folder / f"skill-{number}"
                skill.copy_files(copy)
            parts.append(fitting.skill_text(skill, copy, f"the task {task.id}"))
        return "\n\n".join(parts)


def _role_names(workspace: Workspace) -> list[str]:
    return [name.removeprefix("@").lower() for name in workspace.options.roles]


async def _read_role(workspace: Workspace, base: Base, name: str) -> Role | None:
    """Like a gate, a role is read from the base, and never from a branch that agents write."""
    git = workspace.repository.git
    entries = (entry.split("\t", 1) for entry in split_nul(await git("ls-tree", "-rz", base.tip, "--", ROLES_FOLDER)))
    # An entry is "MODE TYPE BLOB\tPATH". Only a regular file's mode starts with 100, so links are left out.
    blobs = {Path(path): about.split()[2] for about, path in entries if about.startswith("100")}
    blobs = {path: blob for path, blob in blobs.items() if is_markdown(path)}
    output = await git("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs.values())) if blobs else ""
    contents = dict(zip(blobs, batch_contents(output), strict=True))
    if file := file_of_role(name, contents):
        return parse_role(name, contents[file], f"{file} on {base.name}")
    return find_role(name, [workspace.repository.root])


async def _workers_role(workspace: Workspace, base: Base, task: views.Task) -> tuple[Role | None, list[str]]:
    """Of the worker's roles, one that the task asks for, or else the first that could do the task. Also remarks."""
    asked = set(task.needs.roles)
    if task.to and task.to.startswith("@"):
        asked.add(task.to[1:])
    remarks: list[str] = []
    for name in sorted(_role_names(workspace), key=lambda name: name not in asked):
        role = await _read_role(workspace, base, name)
        if role and (role.edits or (task.no_change and not task.tests_due) or name in asked):
            return role, remarks
        if role:
            remarks.append(f"The role {name} cannot edit, and this task needs a change, so that role is not used.")
    return None, remarks


async def choose_profile(workspace: Workspace, base: Base, task: views.Task, worktree: Path) -> RunProfile:
    """Refuses if the task names a role or a skill that is not to be had here."""
    options = workspace.options
    remarks: list[str] = []
    if task.role:
        role = await _read_role(workspace, base, task.role)
        if not role:
            raise no_role(task.role, f"on {base.name} or on {workspace.client.host}")
    else:
        role, remarks = await _workers_role(workspace, base, task)
    wanted = dict.fromkeys([*(role.skills if role else ()), *filter(None, [task.skill])])
    skills = [skill for name in wanted if (skill := find_skill(name, [workspace.repository.root], worktree))]
    if task.skill and task.skill not in (skill.name for skill in skills):
        raise no_skill(task.skill, f"on {workspace.client.host}")
    # The model is the first that is named by: the task, the task's role, --model, the worker's role.
    model, model_remarks = fitting.chosen_model(options.runtime, task.model, role if task.role else None)
    model = model or options.choices.model
    if not (model or task.role):
        model, more_remarks = fitting.chosen_model(options.runtime, role)
        model_remarks += more_remarks
    if role:
        remarks += fitting.shortfalls(role, options.runtime) + fitting.missing_skills(role, skills)
    return RunProfile(role, model, skills, remarks + model_remarks)


async def describe_roles(workspace: Workspace, base: Base) -> list[str]:
    """For the start of a shift, while the person may still be there. A role's file that is broken is refused now."""
    runtime = workspace.options.runtime
    remarks = []
    for name in _role_names(workspace):
        if role := await _read_role(workspace, base, name):
            use = "" if role.edits else " It cannot edit, so it is used for tasks that ask for it or need no change."
            model_remarks = [] if workspace.options.choices.model else fitting.chosen_model(runtime, role)[1]
            remarks += [f"The role {name} is {role.origin}.{use}", *fitting.shortfalls(role, runtime), *model_remarks]
        else:
            remarks.append(f"There is no {ROLES_FOLDER}/{name}.md, so the role {name} is only a name on the roster.")
    return remarks
