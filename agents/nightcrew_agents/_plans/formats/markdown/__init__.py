"""Plans in Markdown: spec-kit's, Kiro's, and those in no particular form.

`blocks` parses the file into headings and list entries, and `titles` takes each one's first line apart. `selection`
decides which blocks are tasks, and `building` makes items of them. `outline` then adds the dependencies that the layout
implies, and `linking` those that the text states, which `references` finds.

`taken`, `passed_over`, `signs` and `lost_order` change nothing, but say where the file has another reading.
"""

from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.markdown import kiro, lost_order, passed_over, signs, tables, taken
from nightcrew_agents._plans.formats.markdown.blocks import Document
from nightcrew_agents._plans.formats.markdown.building import Builder
from nightcrew_agents._plans.formats.markdown.outline import Sequencer
from nightcrew_agents._plans.formats.markdown.selection import Dialect, Part, Selector
from nightcrew_agents._plans.model import Listing


def _read(plan: Input) -> list[Listing]:
    selector, parts = _select(plan)
    document, dialect = selector.document, selector.dialect
    listing = Listing(dialect.value, [], warnings=document.warnings, doubts=document.doubts)
    is_plain = dialect is Dialect.PLAIN
    if is_plain:
        taken.doubt(selector, parts)
    passed_over.note(selector, parts)
    signs.doubt_front_matter(document)
    if not parts:
        if lines := [line for line, text in document.fences if "- [ ]" in text]:
            document.warnings.append(f"{plan.name}:{lines[0]}: checkboxes in a code fence are not read as tasks.")
        return [listing]
    builder = Builder(document, dialect)
    root = builder.outline(parts)
    sequencer = Sequencer()
    if not (dialect is Dialect.KIRO and kiro.follow_waves(document, root, sequencer)):
        sequencer.place(root, [])
    # spec-kit and Kiro have an order of their own, which a remark that is not understood leaves whole.
    builder.linker.resolve(sequencer, document.warnings, document.doubts if is_plain else document.warnings)
    signs.doubt_states(document, builder.built)
    if is_plain:
        signs.doubt_progress_notes(document, builder.built)
        lost_order.doubt_remarks(document, builder.built)
        lost_order.doubt_titles(document, builder.built)
        lost_order.doubt_ids(document, builder.built)
        lost_order.doubt_steps(document, builder.built)
    listing.items = [*root.items(), *sequencer.barriers]
    return [listing]


def _select(plan: Input) -> tuple[Selector, list[Part]]:
    selector = Selector(Document(plan.text, plan.name))
    if selector.dialect is Dialect.PLAIN and (table := tables.as_checklist(selector.document)):
        checklist, first_row = table
        if selector.has_certain_tasks():
            selector.document.doubt(first_row, "this table of tasks is not read, since the plan has other tasks.")
        else:
            selector = Selector(checklist)
    if parts := selector.parts():
        return selector, parts
    selector = Selector(Document(plan.text, plan.name), last_resort=True)
    return selector, selector.parts()


FORMAT = Format(
    "a Markdown checklist or numbered plan, a spec-kit or Kiro tasks.md",
    recognises=lambda plan: plan.syntax is Syntax.TEXT,
    read=_read,
    usual_files=("tasks.md",),
)
