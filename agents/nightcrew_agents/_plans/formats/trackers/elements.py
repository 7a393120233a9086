"""The XML-like elements of a GSD plan. Agents write them, with bare `<` and `&` and lost end tags, so no XML parser
can read them."""

import re
import textwrap
from typing import NamedTuple

_FENCE = re.compile(r"^[ \t]*+(`{3,}+(?![^`\n]*+`)|~{3,}+)", re.MULTILINE)
_CODE_SPAN = re.compile(r"`[^`\n]{1,300}+`")
_COMMENT = re.compile(r"^[ \t]*+<!--(?:(?!-->|<!--).)*+-->", re.MULTILINE | re.DOTALL)
_TASK_TAG = re.compile(r"<(/?)task[\s>]")
_START_TAG = re.compile(r"<([A-Za-z][\w-]{0,40}+)(\s[^<>]{0,500}+)?>")
_END_TAG = re.compile(r"</([A-Za-z][\w-]{0,40}+)>")
_ATTRIBUTE = re.compile(r"""([\w-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s"']++))""")


class Element(NamedTuple):
    name: str
    attributes: dict[str, str]
    start: int  # Offsets in the text: of the start tag, of the content's two ends, and after the end tag.
    inner_start: int
    inner_end: int
    end: int


class Markup:
    """Tags that are quoted, in code or in a comment, are only text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.examples: list[int] = []  # the offsets of code fences that have a task in them
        bare = self._without_fences(text)
        self.bare = _COMMENT.sub(_blanked, _CODE_SPAN.sub(_blanked_span, bare))  # as long as `text`

    def content(self, element: Element) -> str:
        return textwrap.dedent(self.text[element.inner_start : element.inner_end]).strip()

    def named(self, name: str) -> list[Element]:
        """Those that start a line or follow a tag. One with no end tag ends where the next starts, or its list ends."""
        starts = [
            found
            for found in _START_TAG.finditer(self.bare)
            if found[1] == name and self._before(found.start()).rstrip(" \t")[-1:] in ("", "\n", ">")
        ]
        elements = []
        for index, found in enumerate(starts):
            limit = starts[index + 1].start() if index + 1 < len(starts) else len(self.bare)
            end = self.bare.rfind(f"</{name}>", found.end(), limit)
            if end >= 0:
                elements.append(_element(found, end, end + len(f"</{name}>")))
            else:
                end = self.bare.find(f"</{name}s>", found.end(), limit)
                end = limit if end < 0 else end
                elements.append(_element(found, end, end))
        return elements

    def children(self, start: int, end: int) -> list[Element]:
        """The outermost elements between these offsets that have an end tag."""
        last_end_tags = {found[1]: found.start() for found in _END_TAG.finditer(self.bare, start, end)}
        elements: list[Element] = []
        while found := _START_TAG.search(self.bare, start, end):
            start = found.end()
            if last_end_tags.get(found[1], -1) >= start:
                inner_end = self.bare.index(f"</{found[1]}>", start)
                start = inner_end + len(f"</{found[1]}>")
                elements.append(_element(found, inner_end, start))
        return elements

    def _before(self, offset: int) -> str:
        return self.bare[max(offset - 80, 0) : offset]

    def _without_fences(self, text: str) -> str:
        """A fence that runs over the end of a task has lost its own end, and hides nothing."""
        parts, done, opener = [], 0, None
        for marker in _FENCE.finditer(text):
            if opener is None:
                opener = marker
            elif marker[1].startswith(opener[1]):
                first_tag = _TASK_TAG.search(text, opener.end(), marker.start())
                if first_tag and first_tag[1]:
                    opener = marker
                    continue
                if first_tag:
                    self.examples.append(opener.start())
                parts += [text[done : opener.start()], " " * (marker.end() - opener.start())]
                done, opener = marker.end(), None
        return "".join([*parts, text[done:]])


def _blanked(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _blanked_span(found: re.Match[str]) -> str:
    return "`" * len(found[0])


def _element(start_tag: re.Match[str], inner_end: int, end: int) -> Element:
    attributes = {name: "".join(values) for name, *values in _ATTRIBUTE.findall(start_tag[2] or "")}
    return Element(start_tag[1], attributes, start_tag.start(), start_tag.end(), inner_end, end)
