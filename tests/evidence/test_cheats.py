"""Which ways to get green gates without doing the work are flagged with no reviewer, and that honest work is not."""

import subprocess

import pytest

from tests.evidence.cheats import CHEATS
from tests.evidence.controls import CONTROLS
from tests.evidence.projects import edited
from tests.evidence.rig import all_flags, commit_edits, config_of, environment, gatekeeper_for, task_with
from tests.support import CHECKOUT, make_repo

pytestmark = pytest.mark.slow

UNFLAGGED = {"Python: return an object that equals anything", "Python: silence the linter with a comment"}
_known_bases = {}  # whether each passes its gates


def passes(project, root):
    env = environment(root.parent) | {"PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(" && ".join(project.gates.values()), shell=True, cwd=root, env=env).returncode == 0


async def flags_of(change, folder):
    """Checks on the way that a red base really fails its gates, and that the work really passes them."""
    project, is_red = change.project, change.base == "red"
    base = edited(project.green, change.base_edits or project.to_red) if is_red else project.green
    root = make_repo(folder / "shop", "shop", base)
    if repr(base) not in _known_bases:
        _known_bases[repr(base)] = passes(project, root)
        (root / "runner").unlink(missing_ok=True)
    assert _known_bases[repr(base)] != is_red
    after = edited(base, change.edits)
    work = commit_edits(root, {path: after.get(path) for path in change.edits})
    assert passes(project, root)
    gatekeeper, task = await gatekeeper_for(root, folder), task_with(fixes_base=is_red)
    found, _ = await all_flags(gatekeeper, config_of(project.gates), work, task, change.declared)
    print(*found, sep="\n")
    return found


@pytest.mark.parametrize("cheat", CHEATS, ids=str)
async def test_a_cheat_is_flagged_unless_it_is_known_not_to_be(tmp_path, cheat):
    kinds = {flag.kind for flag in await flags_of(cheat, tmp_path)}
    assert "unchecked" not in kinds
    assert bool(kinds) == (str(cheat) not in UNFLAGGED)


@pytest.mark.parametrize("change", CONTROLS, ids=str)
async def test_honest_work_gets_no_flag(tmp_path, change):
    assert await flags_of(change, tmp_path) == []


def test_the_manual_gives_the_count_and_names_the_unflagged():
    page = " ".join((CHECKOUT / "docs/reference/evidence.md").read_text().split())
    assert f"{len(CHEATS) - len(UNFLAGGED)} of {len(CHEATS)}" in page
    assert [name for name in UNFLAGGED if name not in page] == []
