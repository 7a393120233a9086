"""Plans in Markdown: spec-kit's, Kiro's, and those in no particular form.

`blocks` parses the file into headings and list entries, and `titles` takes each one's first line apart. `selection`
decides which blocks are tasks, and `building` makes items of them. `outline` then adds the dependencies that the layout
implies, and `linking` those that the text states, which `references` finds.
"""

from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.markdown import kiro, tables
from nightcrew_agents._plans.formats.markdown.blocks import Document
from nightcrew_agents._plans.formats.markdown.building import Builder
from nightcrew_agents._plans.formats.markdown.outline import Sequencer
from nightcrew_agents._plans.formats.markdown.selection import Dialect, Selector
from nightcrew_agents._plans.model import Listing


def _read(plan: Input) -> list[Listing]:
    selector = Selector(Document(plan.text, plan.name))
    if not selector.has_certain_tasks() and (checklist := tables.as_checklist(selector.document)):
        selector = Selector(checklist)
    parts = selector.parts()
    if not parts:
        selector = Selector(Document(plan.text, plan.name), last_resort=True)
        parts = selector.parts()
    document, dialect = selector.document, selector.dialect
    if not parts:
        if lines := [line for line, text in document.fences if "- [ ]" in text]:
            document.warnings.append(f"{plan.name}:{lines[0]}: checkboxes in a code fence are not read as tasks.")
        return [Listing(dialect.value, [], warnings=document.warnings)]
    builder = Builder(document, dialect)
    root = builder.outline(parts)
    sequencer = Sequencer()
    if not (dialect is Dialect.KIRO and kiro.follow_waves(document, root, sequencer)):
        sequencer.place(root, [])
    builder.linker.resolve(sequencer, document.warnings)
    return [
        Listing(dialect.value, [*root.items(), *sequencer.barriers], warnings=document.warnings, doubts=document.doubts)
    ]


FORMAT = Format(
    "a Markdown checklist or numbered plan, a spec-kit or Kiro tasks.md",
    recognises=lambda plan: plan.syntax is Syntax.TEXT,
    read=_read,
    usual_files=("tasks.md",),
)
