"""Checks of the repository that `doctor` is run in: its team, gates and remote, the commit guard and the sandbox."""

import re
from collections.abc import Iterator

from nightcrew._host.project import FILE_NAME, checkout_top, chosen_team, find_project
from nightcrew._protocol.names import DEFAULT_TEAM, quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.box.bubblewrap import require_bubblewrap
from nightcrew_agents._execution.gates import Gates, parse_gates
from nightcrew_agents._execution.project_keys import where_it_belongs
from nightcrew_agents._git.running.blocking import run_git
from nightcrew_agents._git.running.errors import GitFailed, GitTimedOut
from nightcrew_agents._setup.commit_guard import CommitGuard
from nightcrew_agents._setup.doctor.finding import CheckContext, Finding
from nightcrew_agents._text.safe import several

_GIT_LIMIT_S = 5
_NO_PROMPTS = {"GIT_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


def team(context: CheckContext) -> Iterator[Finding]:
    project = find_project(context.cwd)
    if project is None and checkout_top(context.cwd):
        message = f"This repository has no {FILE_NAME}, so sessions in it join no team."
        yield Finding("team", "warn", message, "Run `nightcrew init`.")
    elif context.hub_answers:
        name = (context.team or chosen_team(None, project)).lower()
        if name in context.hub.result().teams:
            yield Finding("team", "ok", f"The hub has the team {name}.")
        elif context.team or project or name != DEFAULT_TEAM:
            message = f"The hub has no team {name} that this machine may use."
            fix = f"Run `nightcrew team create {name}`, or ask for a wider invitation."
            yield Finding("team", "fail", message, fix)


def _project_file(context: CheckContext) -> Gates | None:
    try:
        project = find_project(context.cwd)
    except Refused:  # The check of the team reports it.
        return None
    if project is None:
        return None
    file = project.gates_file or project.root / FILE_NAME
    return parse_gates(file.read_bytes(), str(file)) if file.is_file() else None


def gates(context: CheckContext) -> Iterator[Finding]:
    found = _project_file(context)
    if found is None:
        return
    if found.unknown_keys:
        message = f"{FILE_NAME} has {several(list(map(quote_input, found.unknown_keys)))}, which this release ignores."
        yield Finding("project_file", "warn", message, "Check the spelling. If a later release added it, upgrade.")
    used = {gate.name for moment in found.on for gate in found.when(moment)}
    unused = [name for name in found.by_name if name not in used]
    required = [gate.name for gate in found.when("task_completed")]
    only_by_name = f" Only a task that names it runs {several(unused)}." if unused else ""
    if slipped := next((name for name in unused if name in ("setup", "copy", "timeout", "serial")), None):
        message = f"`{slipped}` is under [gates], so it is the name of a gate, and [on] does not use it."
        yield Finding("gates", "warn", message, f"If it is meant as a setting, it belongs {where_it_belongs(slipped)}.")
    elif required:
        yield Finding("gates", "ok", f"Finished work must pass {several(required)}.{only_by_name}")
    elif unused:
        fix = f'To check every task, put `task_completed = ["{unused[0]}"]` under [on].'
        yield Finding("gates", "warn", f"Finished work need pass no gate.{only_by_name}", fix)


def git_remote(context: CheckContext) -> Iterator[Finding]:
    if checkout_top(context.cwd) is None:
        return
    remote = "origin"
    try:
        remotes = run_git(context.cwd, "remote", limit_s=_GIT_LIMIT_S).split()
        if not remotes:
            message = "There is none, so work cannot pass to another machine."
            yield Finding("git_remote", "warn", message, "For a team on several, run `git remote add origin URL`.")
            return
        if remote not in remotes:
            remote = remotes[0]
        run_git(context.cwd, "ls-remote", "--", remote, "HEAD", env=_NO_PROMPTS, limit_s=_GIT_LIMIT_S)
    except GitFailed as failure:
        fix = f"Make `git ls-remote {remote}` work with no prompt: check the URL, the network, and your key or login."
        yield Finding("git_remote", "fail", f"{remote} cannot be read: {_cause(failure)}", fix)
    else:
        yield Finding("git_remote", "ok", f"{remote} answers without a prompt.")


def _cause(failure: GitFailed) -> str:
    if isinstance(failure, GitTimedOut):
        return f"no answer in {_GIT_LIMIT_S} s"
    first_line = failure.stderr.strip().partition("\n")[0]
    return re.sub(r"://[^/\s]*@", "://", first_line)  # A URL may hold a token.


def guard(context: CheckContext) -> Iterator[Finding]:
    top = checkout_top(context.cwd)
    if top is None:
        return
    fix = "Run `nightcrew init --guard`."
    findings = {
        "on": Finding("guard", "ok", "Commits are checked against file leases."),
        "off": Finding("guard", "warn", "Commits are not checked against file leases.", fix),
        "bypassed": Finding("guard", "fail", "The commit guard was installed, but git no longer runs it.", fix),
        "outdated": Finding("guard", "fail", "The commit guard is out of date, or of another NIGHTCREW_HOME.", fix),
    }
    yield findings[CommitGuard(context.home, top).status()]


def sandbox(context: CheckContext) -> Iterator[Finding]:
    """Only a warning if there is none, since a machine that runs no worker needs none."""
    try:
        found = _project_file(context)
    except Refused:  # The check of the gates reports it.
        return
    if found is None or found.sandbox is None:
        return
    try:
        require_bubblewrap()
    except Refused as refusal:
        message = f"{refusal.message} This repository asks for it, so its workers will not start on this machine."
        yield Finding("sandbox", "warn", message, refusal.hint)
    else:
        yield Finding("sandbox", "ok", "This repository asks for the sandbox, and it works here.")
