"""The `tasks.md` of an OpenSpec change. Its checkboxes are its tasks, in order, whatever their sections are called."""

import os
import re

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats import markdown, sections
from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.markdown import kiro, signs
from nightcrew_agents._plans.formats.markdown.blocks import Block, Document
from nightcrew_agents._plans.formats.markdown.building import Builder
from nightcrew_agents._plans.formats.markdown.outline import Sequencer
from nightcrew_agents._plans.formats.markdown.selection import Dialect, Part, nested_by_number
from nightcrew_agents._plans.formats.markdown.titles import title_of
from nightcrew_agents._plans.formats.sections import block_title, is_unticked
from nightcrew_agents._plans.formats.text import paragraphs
from nightcrew_agents._plans.model import Listing

NAME = "OpenSpec"

_NUMBERED_SECTION = re.compile(r"^##[ \t\xa0]\d{1,9}[.)]?[ \t\xa0]", re.M)
_NUMBERED_BOX = re.compile(r"^[ \t]*+[-*+] ?\[.?\] \**+\d{1,9}\.\d", re.M)
_OPEN_NUMBERED_BOX = re.compile(r"^[ \t]*+[-*] \[ \] \d{1,9}\.\d", re.M)
_COMPANIONS = ("proposal.md", "design.md", "specs/")


def _is_of_a_change(plan: Input) -> bool:
    in_place = re.search("/openspec/(changes|archive)/", plan.path.as_posix())
    return plan.path.name == "tasks.md" and bool(in_place or os.path.lexists(plan.path.with_name(".openspec.yaml")))


def _recognises(plan: Input) -> bool:
    """Outside a change's folder, every checkbox must be numbered after its section, or be inside one that is."""
    if plan.syntax is not Syntax.TEXT:
        return False
    if _is_of_a_change(plan):
        return True
    if not (_NUMBERED_SECTION.search(plan.text) and _NUMBERED_BOX.search(plan.text)):
        return False
    document = Document(plan.text, plan.name)
    headings = {block: block_title(block) for block in document.root.walk() if block.level}
    boxes = [(title, box) for block, title in headings.items() for box in block.children if box.checkbox is not None]
    is_numbered = all(title.number and block_title(box).number.startswith(f"{title.number}.") for title, box in boxes)
    has_steps = any(title.kind for title in headings.values())
    return bool(boxes) and is_numbered and not has_steps and not _has_other_layout(document)


def _has_other_layout(document: Document) -> bool:
    """That of Kiro or spec-kit, or one whose tasks are headings. A change's `tasks.md` is sometimes written so."""
    blocks = list(document.root.walk())
    boxes = [block_title(block) for block in blocks if block.checkbox is not None]
    if kiro.is_kiro(document, boxes) or 2 * sum(bool(title.key) for title in boxes) > len(boxes):
        return True
    has_task_headings = any(block_title(block).kind in ("task", "step") for block in blocks if block.level)
    return not boxes or (has_task_headings and not any(title.number and not title.kind for title in boxes))


def _read(plan: Input) -> list[Listing]:
    document = Document(plan.text, plan.name)
    [listing] = markdown.FORMAT.read(plan) if _has_other_layout(document) else [_checklist(document)]
    if not _is_of_a_change(plan):
        return [listing]
    beside = [name for name in _COMPANIONS if os.path.lexists(plan.path.parent / name)]
    if names := [sections.name_from(plan, plan.path.parent / name) for name in beside]:
        for item in listing.items:
            item.body = paragraphs(item.body, f"Read what the change is for before you start: {', '.join(names)}")
    if plan.path.parent.parent.name == "archive":
        left = [item for item in listing.items if item.state == "open"]
        for item in left:
            item.state = "done"
        listing.doubts = []
        note = f"{plan.name}: the change is archived, so its unticked tasks ({len(left)}) are taken as finished."
        listing.warnings = [note] if left else []
    return [listing]


def _checklist(document: Document) -> Listing:
    has_numbers = any(box.checkbox is not None and block_title(box).number for box in document.root.walk())
    passed_over: list[tuple[Block, str]] = []
    parts = _parts_in(document, document.root, passed_over if has_numbers else None)
    sections.note_checkboxes(document, passed_over, "neither they nor their section have numbers")
    for line, text in document.fences:
        if _OPEN_NUMBERED_BOX.search(text):
            document.doubt(
                line, "the checkboxes in this code fence are not read as tasks, though OpenSpec counts them."
            )
    builder = Builder(document, Dialect.PLAIN)
    root = builder.outline(parts)
    for part, node in builder.built:  # OpenSpec works down the file, so a task with no number keeps its place too.
        node.sequential = not part.title.parallel
    sequencer = Sequencer()
    sequencer.place(root, [])
    builder.linker.resolve(sequencer, document.warnings, document.warnings)
    signs.doubt_states(document, builder.built)
    return Listing(NAME, [*root.items(), *sequencer.barriers], warnings=document.warnings, doubts=document.doubts)


def _parts_in(document: Document, outer: Block, passed_over: list[tuple[Block, str]] | None) -> list[Part]:
    """The checkboxes in a block, under what groups them. With `passed_over`, mere criteria and notes go there."""
    parts: list[Part] = []
    for block in outer.children:
        title = block_title(block)
        boxes = [inner for inner in (block, *block.walk()) if inner.checkbox is not None]
        if not boxes:
            _note_if_like_a_task(document, block, outer)
            continue
        has_number = title.number or any(block_title(box).number for box in boxes)
        if passed_over is not None and outer.level < 2 and block.level > 1 and title.is_background and not has_number:
            passed_over += [(box, block.title) for box in boxes if is_unticked(box)]
            continue
        if not (title.text or block.children):
            document.warn(block, "this is a placeholder, and is not read as a task.")
            continue
        if block.level == 1:
            title.hold = None  # A change may be called `Backlog`.
        if sections.has_unknown_mark(block) and title.state == "open":
            title.hold = sections.hold_for_mark(document, block)
            block.checkbox = ""
        parts.append(Part(block, title, _parts_in(document, block, passed_over)))
    return nested_by_number(parts)


def _note_if_like_a_task(document: Document, block: Block, outer: Block) -> None:
    """`block` has no checkbox in it. Under a task it is that task's text."""
    title = block_title(block)
    if not outer.level or title.state != "open" or title.hold:
        return
    is_section_of_work = block.level and title.number and block.children and not title.is_background
    is_entry = not block.level and "." in title.number
    if is_section_of_work or is_entry:
        name = quote_input(block.title)
        document.doubts.append(f"{document.where(block)}: {name} has no checkbox, so it is not read as a task.")
    elif block.level:
        for child in block.children:
            _note_if_like_a_task(document, child, block)
    elif block_title(outer).number and not title_of(block.lead_in, heading=True).is_background:
        document.warn(block, "this entry has no checkbox, so it is not read as a task.")


FORMAT = Format("an OpenSpec change", _recognises, _read)
