"""A Markdown file as a tree of sections and list entries, with no opinion on which of them are tasks."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block, lheading, paragraph
from markdown_it.token import Token

from nightcrew_agents._plans.formats.text import bad_plan

_DEPTH_MAX = 100  # The parser passes over what is nested more deeply.
_BOX = re.compile(r"\\?\[(\s{0,3}|\s?[^\s\]\d\\]\s?)\\?\](?![(\[])(\\?\*(?=\s))?\s*")
_TYPED_BOXES = {"☐": "[ ]", "⬜": "[ ]", "☑": "[x]", "☒": "[x]", "🔲": "[ ]"}
_TYPED_ENTRY = re.compile(
    r"(?P<indent>\s*)(?:(?P<bullet>[-*+•◦▪\u2013—]|\d{1,9}[.)])(?P<gap>\s*))?"
    r"(?:(?P<box>\[[ xX\xa0]?\](?![(\[:]))|(?P<sign>[☐⬜☑☒🔲])\ufe0f?)?"
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?=[\w-]+:).*?\n(---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_LINE_AS_HEADING = re.compile(
    r"[*_]{0,2}(?=[A-Z])(?i:(phase|stage|milestone)|step|task) \d+(\.\d+)*[*_]{0,2} ?([:\u2013—]|[.-] |$)"
    r"|\*\*\d{1,3}[.)] [^*]+\*\*"
)
_FRESH = re.compile(r"[-*+] |#+ |```|~~~|<!--|\d{1,3}\. |1\) |\d{1,3}\) +[A-Z*\[`]")
_LABEL_LINE = re.compile(r"[A-Z*_].{0,80}:[*_]{0,2}|\*\*[^*]+\*\*")
_COMMENT = re.compile(r"(`+[^`\n]*`+)|<!--(?:(?!<!--).)*?-->", re.DOTALL)


@dataclass(slots=True, eq=False)
class Block:
    """A heading with all that is under it, or one entry of a list. Lines count from 0."""

    title: str
    start: int
    end: int
    text_start: int  # the first line after its title
    level: int = 0  # of a heading; an entry has none
    mark: str | None = None  # what is in its box, if it has one
    starred: bool = False
    number: str = ""  # of an entry in a numbered list
    lead_in: str = ""  # the line that introduces its list
    first: bool = False  # in its list
    children: list["Block"] = field(default_factory=list)

    def walk(self) -> Iterator["Block"]:
        for child in self.children:
            yield child
            yield from child.walk()


def _comment_or_pre(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Other HTML, such as `<details>`, would hide the list that follows it."""
    at = state.bMarks[start] + state.tShift[start]
    return state.src.startswith(("<!--", "<pre"), at) and html_block(state, start, end, silent)


def _short_paragraph(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Ends at a line that Markdown would run into it, for want of a blank line or for its indent."""
    stop, line_max = start + 1, state.lineMax
    while stop < end and not state.isEmpty(stop):
        line = state.src[state.bMarks[stop] + state.tShift[stop] : state.eMarks[stop]].rstrip()
        leaves_a_list = state.sCount[stop] == 0 and state.blkIndent > 0
        if _FRESH.match(line) or (leaves_a_list and (_LABEL_LINE.fullmatch(line) or _LINE_AS_HEADING.match(line))):
            break
        stop += 1
    state.lineMax = stop
    found = lheading(state, start, stop, silent) or paragraph(state, start, stop, silent)
    state.lineMax = line_max
    return found


def _parser() -> MarkdownIt:
    # Text that is indented too far is more often a list than code.
    parser = MarkdownIt("commonmark", {"maxNesting": _DEPTH_MAX})
    parser.disable(["code", "reference", "lheading", "inline", "text_join"])
    parser.block.ruler.at("html_block", _comment_or_pre, {"alt": ["paragraph", "blockquote"]})
    parser.block.ruler.at("paragraph", _short_paragraph)
    return parser


def _tidy(line: str) -> str:
    """A list entry as people type or paste it, such as `-[] a` or `• ☐ a`, in the form that Markdown wants."""
    found = _TYPED_ENTRY.match(line)
    assert found
    indent, bullet, rest = re.sub(r"[^ \t]", " ", found["indent"]), found["bullet"] or "-", line[found.end() :]
    bullet = bullet if bullet[-1] in "-*+.)" else "-"
    if found["box"] or found["sign"]:
        return f"{indent}{bullet} {found['box'] or _TYPED_BOXES[found['sign']] + ' '}{rest}"
    if found["gap"] and rest[:1] not in "-*":
        return f"{indent}{bullet}{re.sub(r'[^ ]', ' ', found['gap'])}{rest}"
    if found["gap"]:
        return f"{indent}{bullet} {rest}"
    if bullet[0].isdigit() and rest[:1].isupper():
        return f"{indent}{bullet} {rest}"
    return re.sub(r"^(#{1,6})(?:\xa0|(?=[A-Z][a-z]+ \d))", r"\1 ", line)


class Document:
    def __init__(self, source: str, shown: str, notes: dict[int, str] | None = None) -> None:
        """`notes` has the details of entries that have no lines under them, by line."""
        if front := _FRONT_MATTER.match(source):
            source = "\n" * front[0].count("\n") + source[front.end() :]
        self.shown, self._notes = shown, notes or {}
        self.lines = source.split("\n")
        self.root = Block("", 0, len(self.lines), 0, level=-1)
        self.fences: list[tuple[int, str]] = []  # the first line of what each holds, and that
        self.warnings: list[str] = []
        self.has_prose = False
        self.fenced: set[int] = set()
        self._sections = [self.root]
        self._build(_parser().parse("\n".join(map(_tidy, self.lines))))

    def where(self, block: Block) -> str:
        return f"{self.shown}:{block.start + 1}"

    def text(self, block: Block, without: list[Block], *, code: bool = True) -> str:
        """What is under a block's title, but for comments and the given blocks within it, which are in order."""
        edges = [block.text_start, *(edge for other in without for edge in (other.start, other.end)), block.end]
        numbers = (n for start, end in zip(edges[::2], edges[1::2], strict=True) for n in range(start, end))
        text = "\n".join(self.lines[n].rstrip() for n in numbers if code or n not in self.fenced)
        text = re.sub(r"\n{3,}", "\n\n", textwrap.dedent(text)).strip("\n")
        return re.sub(r"(^|\n+)-{3,}$", "", text) or self._notes.get(block.start, "")

    def _build(self, tokens: list[Token]) -> None:
        entries: list[Block] = []
        lead_in, quoted = "", 0
        for index, token in enumerate(tokens):
            start, end = token.map or (0, 0)
            if token.level >= _DEPTH_MAX - 2:
                raise bad_plan(f"{self.shown}:{start + 1}", "this is nested too deeply.")
            if token.type in ("fence", "html_block"):
                self._literal(token, start, end)
            elif token.tag == "blockquote":
                quoted += token.nesting
            elif quoted:
                if token.type == "inline" and _BOX.match(token.content):
                    self.warnings.append(f"{self.shown}:{start + 1}: a checkbox in a quotation is not read as a task.")
            elif token.type == "list_item_open":
                entry = Block("", start, end, start + 1, number=token.info, first=tokens[index - 1].nesting == 1)
                siblings = (entries or self._sections)[-1].children
                entry.lead_in, lead_in = lead_in if entry.first else siblings[-1].lead_in, ""
                siblings.append(entry)
                entries.append(entry)
            elif token.type == "list_item_close":
                entries.pop()
                lead_in = ""
            elif token.type == "inline":
                opening = tokens[index - 1]
                last_line = token.content.rpartition("\n")[2].strip()[-200:]
                if entries and tokens[index - 2].type == "list_item_open":
                    self._name(entries[-1], token.content, start)
                    _part_from_bullets((entries[:-1] or self._sections)[-1].children)
                    lead_in = last_line if "\n" in token.content else ""
                elif entries:
                    lead_in = last_line
                elif opening.type == "heading_open" and opening.map:
                    self._open(token.content, start, opening.map[1], int(opening.tag[1]))
                    lead_in = ""
                else:
                    lead_in = last_line if self._paragraph(token.content, start) else ""

    def _literal(self, token: Token, start: int, end: int) -> None:
        if token.type == "fence":
            self.fences.append((start + 1, "\n".join(self.lines[start + 1 : start + 1 + token.content.count("\n")])))
            closed = end - start > len(token.content.removesuffix("\n").split("\n")) + 1 or not token.content
        else:
            closed = "-->" in token.content or "</pre>" in token.content
        if not closed and re.search(r"^[ \t]*([-*+] \[.\]|\d+[.)] |#+ )", token.content, re.MULTILINE):
            what = "code fence" if token.type == "fence" else "comment"
            problem = f"this {what} is never closed, and what follows it looks like more of the plan."
            raise bad_plan(f"{self.shown}:{start + 1}", problem, "Close it and import again.")
        self.fenced.update(range(start, end))
        if token.content.lstrip().startswith("<!--"):
            self.lines[start:end] = [""] * (end - start)

    def _name(self, entry: Block, content: str, start: int) -> None:
        """A sentence that is wrapped is all title, and a line that starts afresh is not."""
        lines = content.split("\n")
        count = 1
        while count < len(lines) and _continues(lines[count - 1], lines[count].lstrip()):
            count += 1
        entry.title, entry.text_start = " ".join(lines[:count]), start + count
        self._unbox(entry)

    def _unbox(self, block: Block) -> None:
        title = " ".join(_COMMENT.sub(lambda found: found[1] or "", block.title).split())
        if (box := _BOX.match(title)) and box[1] != "P":
            block.mark, block.starred, title = box[1].strip(), bool(box[2]), title[box.end() :]
        block.title = title

    def _open(self, title: str, start: int, text_start: int, level: int) -> None:
        while self._sections[-1].level >= level:
            self._sections.pop().end = start
        section = Block(title, start, len(self.lines), text_start, level)
        self._unbox(section)
        self._sections[-1].children.append(section)
        self._sections.append(section)

    def _paragraph(self, content: str, start: int) -> bool:
        """Lines such as `**Phase 2: Storage**` serve as headings. True if it ends in prose."""
        found = None
        for number, line in enumerate(content.split("\n"), start):
            if found := _LINE_AS_HEADING.match(line.strip()):
                self._open(line.strip(), number, number + 1, 7 if found[1] else 8)
            else:
                self.has_prose = True
        return not found


def _part_from_bullets(siblings: list[Block]) -> None:
    """Markdown joins a checklist to the bullets before it, but the line that introduced those is not about it."""
    entry = siblings[-1]
    if entry.lead_in and not entry.first and entry.mark is not None and siblings[-2].mark is None and not entry.number:
        entry.lead_in, entry.first = "", True


def _continues(line: str, following: str) -> bool:
    if re.match(r"[*_<]|[\w ]{1,30}:(\s|$)|[a-z][.)] ", following) or line.rstrip().endswith(("**", ".", ":")):
        return False
    wrapped = len(line) >= 60 or re.search(r"(,|\b(an?|and|for|from|in|of|on|or|the|to|with))\s*$", line)
    return bool(wrapped) or not following[:1].isupper() or bool(re.match(r"T\d", following))
