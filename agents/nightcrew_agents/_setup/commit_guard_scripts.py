"""The text of the git hooks. They need only sh and git, so they do no harm once nightcrew is gone."""

import shlex

from nightcrew._host.home import Home
from nightcrew_agents._adapter.hooks.commit_guard import REFUSED
from nightcrew_agents._runtimes.hook_line import launcher_path

HEADER = "# Written by `nightcrew init`. To remove it: nightcrew init --no-guard"
OLD_HOOKS = "hooks.before-nightcrew"

# The last core.hooksPath is nightcrew's. The sed picks the value before it, at each run, as that value may change.
_FIND_FORWARDED_HOOK = """\
hooks=$(git config --type=path --get-all core.hooksPath | sed -n 'x;$p')
old="${hooks:-$(git rev-parse --git-common-dir)/hooks}/${0##*/}"
"""
_FIND_MOVED_HOOK = f'old="$(git rev-parse --git-common-dir)/{OLD_HOOKS}/pre-commit"\n'
_RUN_OLD_HOOK = '[ ! -x "$old" ] || exec "$old" "$@"\n'
_GUARD_VARIABLE = "NIGHTCREW_GUARD"
"""With the value `off`, the commit guard lets a commit through. See docs/reference/install.md#the-commit-guard."""


def _lease_check(home: Home) -> str:
    return f"""\
launcher={shlex.quote(str(launcher_path(home)))}
if [ "${_GUARD_VARIABLE}" != off ] && [ -x "$launcher" ] && [ ! -e "$(git rev-parse --git-path MERGE_HEAD)" ]; then
    answer=$(git diff --cached --name-only --no-renames -z | "$launcher" git 2>/dev/null)
    case $answer in
    {shlex.quote(REFUSED)}*) printf '%s\\n' "$answer" >&2; exit 1 ;;
    nightcrew:*) printf '%s\\n' "$answer" >&2 ;;
    esac
fi
"""


def guard_script(home: Home, *, forwarding: bool) -> bytes:
    find_old_hook = _FIND_FORWARDED_HOOK if forwarding else _FIND_MOVED_HOOK
    return f"#!/bin/sh\n{HEADER}\n{_lease_check(home)}{find_old_hook}{_RUN_OLD_HOOK}".encode()


def forwarding_script() -> bytes:
    return f"#!/bin/sh\n{HEADER}\n{_FIND_FORWARDED_HOOK}{_RUN_OLD_HOOK}".encode()
