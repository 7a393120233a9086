"""A repository's instructions for agents. A CLI that is kept from its settings may not load these either."""

from collections.abc import Sequence
from pathlib import Path

_ANY_VENDORS = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", "GEMINI.md")
_IN_PROMPT_BYTES_MAX = 40_000


def instructions(worktree: Path, own: Sequence[str] = ()) -> str:
    """For the prompt: the CLI's `own` file, or else another vendor's. A link out of the worktree is passed over."""
    for name in (*own, *_ANY_VENDORS):
        file = worktree / name
        if not (file.is_file() and file.resolve().is_relative_to(worktree.resolve())):
            continue
        if file.stat().st_size > _IN_PROMPT_BYTES_MAX:
            return f"First read {name}, which holds this repository's instructions.\n\n"
        if text := file.read_text(encoding="utf-8-sig", errors="replace").strip():
            imports = " Read any file that they name after an at sign." * ("@" in text)
            return f"These are the repository's instructions, from {name}.{imports}\n\n{text}\n\nEnd of {name}.\n\n"
    return ""
