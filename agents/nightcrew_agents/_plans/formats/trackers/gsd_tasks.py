"""The tasks of one GSD plan. They go in order, and the rest of the file is their context."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.formats.text import clipped, keyword, paragraphs, with_label
from nightcrew_agents._plans.formats.trackers import common
from nightcrew_agents._plans.formats.trackers.elements import Element, Markup
from nightcrew_agents._plans.model import Item, Listing, check_length, check_size

_SECTION_LENGTH_MAX = 4_000  # The context is repeated in each task, so it is bounded.
_CONTEXT_LENGTH_MAX = 16_000
_FOR_GSD_ITSELF = ("execution_context", "output")
_RULES = ("objective", "constraints")  # These come first in the context, so that they are not cut.
_TITLES = ("name", "title", "decision", "what-built", "action")
_LABELS = {"action": "", "done": "Done when", "verify": "How to verify"}
_CHECKPOINT = "This checkpoint was for a person, who has lifted its hold. Change nothing, and finish."

_NUMBER = re.compile(r"Task[ -](\d[\w.-]{0,12}?)(?: ?[:\u2013\u2014]|\.? -|\.) +", re.IGNORECASE)
_HEADING = re.compile(r"^#{1,6} +(.+)", re.MULTILINE)
_TASK_LIKE = re.compile(r"^[ \t]*+(?:[-*+] \[ \] |#{1,6} Task \d|<(?:task(?!s>)|checkpoint)).*", re.MULTILINE | re.I)
_LIST_ENTRY = re.compile(r"^[ \t]*+(?:[-*+]|\d{1,9}[.)]) .*", re.MULTILINE)
_ABOUT_CHECKS = re.compile("verif|valid|criteria|must|done|check", re.IGNORECASE)
_REMARK = re.compile(r"(?:^|\s)\([^()]*+\)(?=[\s,;]|$)|\s(?:--?|[#\u2013\u2014])\s.*|^\s*+[-*]\s|</?file>")
_PATH = re.compile(r"(?:\{[^{}\s]{0,200}\}|[^\s,;`])++")


class PlanTasks:
    def __init__(self, file: Input, plan_id: str, notes: Listing) -> None:
        """`notes` takes the warnings and the doubts."""
        self.file = file
        self.plan_id = plan_id
        self.notes = notes
        self.markup = Markup(file.front_matter.body)
        self.line_ends = [found.start() for found in re.finditer("\n", self.markup.text)]
        self.elements = self.markup.named("task") or self.markup.named("feature")  # A TDD plan has a feature.
        check_size(len(self.elements))

    def read(self) -> list[Item]:
        stated = [path for entry in self.file.front_matter.texts("files_modified") for path in _paths(entry)]
        if not self.elements:
            return [self._whole_plan(stated)]
        context = self._context()
        items = [self._item(element, number, context) for number, element in enumerate(self.elements, 1)]
        _take_numbers(items, self.plan_id)
        named = {path for item in items for path in item.files}
        for index, item in enumerate(items):
            item.after = [items[index - 1].id] if index else []
            if not item.other_fields.get("no_change"):
                item.files = [*item.files, *(path for path in stated if path not in named)] if item.files else stated
                item.infer_files = not item.files
        self._doubt_what_is_outside()
        return items

    def _where(self, offset: int) -> str:
        line = self.file.front_matter.body_line + bisect_left(self.line_ends, offset)
        return f"{self.file.name}:{line}"

    def _whole_plan(self, files: list[str]) -> Item:
        heading = _HEADING.search(self.markup.bare)
        objectives = [self.markup.content(each) for each in self.markup.named("objective")]
        title = "".join(objectives[:1]).partition("\n")[0] or (heading[1] if heading else f"Plan {self.plan_id}")
        item = common.new_item(f"{self.plan_id}.1", title, self.markup.text, self._where(0), self.file.name)
        item.files = files
        self.notes.doubts.append(f"{item.where}: the plan has no <task> outside code, so all of it is one task.")
        return item

    def _item(self, element: Element, number: int, context: str) -> Item:
        where = self._where(element.start)
        check_length(where, self.markup.text[element.start : element.end])
        children = self.markup.children(element.inner_start, element.inner_end)
        fields = {child.name: self.markup.content(child) for child in reversed(children)}
        fields = {name: element.attributes[name] for name in ("name", "title") if name in element.attributes} | fields
        text = paragraphs(
            *(self._labelled(part) for part in self._parts(element.inner_start, element.inner_end, ("name", "files")))
        )
        title = next((fields[name] for name in _TITLES if fields.get(name)), text or f"Task {number}")
        title = title if fields.get("name") else title.partition("\n")[0]
        is_checkpoint = element.attributes.get("type", "").startswith("checkpoint")
        if is_checkpoint:
            title = title if fields.get("name") else f"Checkpoint: {title}"
            text = paragraphs(_CHECKPOINT, text)
        item = common.new_item(f"{self.plan_id}.{number}", title, text, where, self.file.name, context)
        common.STATUSES.apply(element.attributes.get("status"), item, self.notes.warnings)
        if is_checkpoint:
            item.hold = f"a person is to see to this {clipped(element.attributes['type'], 40)}"
            item.other_fields["no_change"] = True
        else:
            item.files = _paths(fields.get("files", ""))
        return item

    def _parts(self, start: int, end: int, unwanted: tuple[str, ...]) -> Iterator[Element]:
        """The elements between two offsets, and the text between them as elements with no name."""
        for child in self.markup.children(start, end):
            yield Element("", {}, start, start, child.start, child.start)
            if child.name not in unwanted:
                yield child
            start = child.end
        yield Element("", {}, start, start, end, end)

    def _labelled(self, part: Element) -> str:
        label = _LABELS.get(part.name, keyword(part.name).replace("-", " ").capitalize())
        text = self.markup.content(part)
        return with_label(label, text) if label else text

    def _outside(self) -> Iterator[Element]:
        starts = [0, *(element.end for element in self.elements)]
        ends = [*(element.start for element in self.elements), len(self.markup.text)]
        for start, end in zip(starts, ends, strict=True):
            yield from self._parts(start, end, _FOR_GSD_ITSELF)

    def _context(self) -> str:
        parts = sorted(self._outside(), key=lambda part: part.name not in _RULES)
        texts = [re.sub("</?tasks>", "", self._labelled(part)).strip() for part in parts]
        return clipped(paragraphs(*(clipped(text, _SECTION_LENGTH_MAX) for text in texts)), _CONTEXT_LENGTH_MAX)

    def _doubt_what_is_outside(self) -> None:
        """A list inside a section such as <constraints> or <verification> is plainly that section's."""
        bare = self.markup.bare
        first, last = bare.find("<tasks>"), bare.rfind("</tasks>")
        task_starts = {element.start for element in self.elements}
        for part in self._outside():
            suspects = []
            if not part.name:
                suspects += [offset for offset in self.markup.examples if part.start <= offset < part.end]
                suspects += self._task_like_lines(part, leads_to_task=part.end in task_starts)
                if first >= 0 and (entry := _LIST_ENTRY.search(bare, max(part.start, first), min(part.end, last))):
                    suspects.append(entry.start())
            elif part.name.lower().startswith(("task", "checkpoint")):
                suspects.append(part.start)
            if suspects:
                offset = min(suspects)
                line = quote_input(self.markup.text[offset : offset + 100].partition("\n")[0].strip())
                self.notes.doubts.append(f"{self._where(offset)}: {line} is in no <task>, so it is only context.")

    def _task_like_lines(self, part: Element, *, leads_to_task: bool) -> list[int]:
        """The first such line, if any. A heading just above a task is that task's."""
        bare = self.markup.bare
        headings = list(_HEADING.finditer(bare, part.start, part.end))
        titles = [("", part.start), *((heading[1], heading.start()) for heading in headings)]
        ends = [*(heading.start() for heading in headings), part.end]
        for (title, start), end in zip(titles, ends, strict=True):
            found = _TASK_LIKE.search(bare, start, end)
            if found and not _ABOUT_CHECKS.search(title) and not (title and leads_to_task and end == part.end):
                return [found.start()]
        return []


def _take_numbers(items: list[Item], plan_id: str) -> None:
    """Move "Task 2:" out of each title. If every task has a number of its own, that is its id in place of its place."""
    numbers = []
    for item in items:
        if (found := _NUMBER.match(item.title)) and item.title[found.end() :]:
            item.title = item.title[found.end() :]
            numbers.append(found[1])
    if len(set(numbers)) == len(items):
        for item, number in zip(items, numbers, strict=True):
            item.id = f"{plan_id}.{number}"


def _paths(text: str) -> list[str]:
    """The paths in a list such as `src/a.ts (new), src/b.ts`. Words such as "none" are not paths."""
    paths = []
    for line in text.split("\n"):
        for entry in _REMARK.sub(" ", line[:_CONTEXT_LENGTH_MAX]).split(", "):
            words = _PATH.findall(entry)
            paths += [word for word in words if _is_path(word, is_alone=len(words) == 1)]
    return list(dict.fromkeys(paths))


def _is_path(word: str, *, is_alone: bool) -> bool:
    if word.lower().rstrip(".") in ("none", "n/a", "tbd") or not re.search(r"\w", word):
        return False
    return is_alone or re.search(r"\.\w+$|/$|/\*", word) is not None
