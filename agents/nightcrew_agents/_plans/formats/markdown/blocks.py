"""A Markdown file as a tree of sections and list entries, with no opinion on which of them are tasks."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block, lheading, paragraph
from markdown_it.token import Token

from nightcrew._protocol import limits
from nightcrew_agents._plans.formats.markdown.fences import Fence, find_code
from nightcrew_agents._plans.formats.markdown.titles import PHASES, without_bold
from nightcrew_agents._plans.formats.text import bad_plan

_DEPTH_MAX = 100  # The parser passes over what is nested more deeply.
_HEAD_LENGTH_MAX = 4000  # Only this much of a line or a title is taken apart. The rest is kept as text.
# Lines such as `**Phase 2**` and `Step 3:` serve as headings, below Markdown's six levels.
PHASE_LINE_LEVEL = 7
_STEP_LINE_LEVEL = 8
ROOT_LEVEL = -1

_CHECKBOX = re.compile(r"\\?\[(\s{0,3}|\s?[^\s\]\d\\]\ufe0f?\s?)\\?\](?![(\[])(\\?\*(?=\s))?\s*")
_TYPED_BOXES = {"☐": "[ ]", "⬜": "[ ]", "☑": "[x]", "☒": "[x]", "🔲": "[ ]"}
_TYPED_ENTRY = re.compile(
    r"(?P<indent>\s*)(?:(?P<bullet>[-*+•◦▪\u2013—]|\d{1,9}[.)])(?P<gap>\s*))?"
    r"(?:(?P<box>\[[ xX\xa0]?\](?![(\[:]))|(?P<sign>[☐⬜☑☒🔲])\ufe0f?)?"
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?=[\w-]+:).*?\n(---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_LINE_AS_HEADING = re.compile(
    rf"[*_]{{0,2}}(?=[A-Z])(?i:({'|'.join(PHASES)})|step|task) "
    r"\d+(\.\d+)*[*_]{0,2} ?([:\u2013—]|[.-] |$)"
    r"|\*\*\d{1,3}[.)] [^*]+\*\*"
)
_STARTS_A_BLOCK = re.compile(r"[-*+] |#+ |```|~~~|<!--|\d{1,3}\. |1\) |\d{1,3}\) +[A-Z*\[`]")
_LABEL_LINE = re.compile(r"[A-Z*_].{0,80}:[*_]{0,2}|\*\*[^*]+\*\*")
_LONG_GAP = re.compile(r"(?<![ \t])[ \t]{1000,}")
_COMMENT = re.compile(r"(`+[^`\n]*`+)|<!--(?:(?!<!--).)*?-->", re.DOTALL)


@dataclass(slots=True, eq=False)
class Block:
    """A heading with all that is under it, or one entry of a list. Lines count from 0."""

    title: str
    start: int
    end: int
    text_start: int  # the first line after its title
    level: int = 0  # of a heading; 0 for a list's entry
    checkbox: str | None = None  # what is between the brackets, if it has a checkbox
    starred: bool = False  # `[ ]*`, which is how Kiro marks optional work
    number: str = ""  # of an entry in a numbered list
    lead_in: str = ""  # the line that introduces its list
    first_in_list: bool = False
    children: list["Block"] = field(default_factory=list)

    @property
    def label(self) -> str:
        """The lead-in, if it is a label such as `Risks:` and no sentence."""
        is_label = re.fullmatch(r"\*\*[^*]+\*\*:?|[^.]{1,80}:", self.lead_in)
        return without_bold(self.lead_in) if is_label else ""

    def walk(self) -> Iterator["Block"]:
        for child in self.children:
            yield child
            yield from child.walk()


def runs_of(blocks: list[Block]) -> list[list[Block]]:
    """Siblings in their lists. The headings, which come after any list, are one more run."""
    runs: list[list[Block]] = []
    for block in blocks:
        if not runs or block.first_in_list or (block.level and not runs[-1][0].level):
            runs.append([])
        runs[-1].append(block)
    return runs


def _head(line: str) -> str:
    """The line or, if it is very long, its first words."""
    if len(line) <= _HEAD_LENGTH_MAX:
        return line
    space = line.rfind(" ", _HEAD_LENGTH_MAX // 2, _HEAD_LENGTH_MAX)
    return line[: space if space > 0 else _HEAD_LENGTH_MAX]


def _comment_or_pre(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The parser's rule for HTML, limited to these two. A tag such as `<details>` would hide the list after it."""
    at = state.bMarks[start] + state.tShift[start]
    return state.src.startswith(("<!--", "<pre"), at) and html_block(state, start, end, silent)


def _short_paragraph(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The parser's rule for a paragraph, made to stop at an entry or a label that lacks a blank line before it."""
    stop = start + 1
    while stop < end and not state.isEmpty(stop):
        line = state.src[state.bMarks[stop] + state.tShift[stop] : state.eMarks[stop]].rstrip()
        leaves_a_list = state.sCount[stop] == 0 and state.blkIndent > 0
        if _STARTS_A_BLOCK.match(line) or (
            leaves_a_list and (_LABEL_LINE.fullmatch(line) or _LINE_AS_HEADING.match(line))
        ):
            break
        stop += 1
    line_max = state.lineMax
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


def _closing_tag(line: str) -> str:
    """The end of a comment or a `<pre>`, if `_head` cuts that off."""
    return next((tag for tag in ("-->", "</pre>") if tag in line[len(_head(line)) :]), "")


def _as_strict_markdown(line: str) -> str:
    """A list entry as people type or paste it, such as `-[] a` or `• ☐ a`, in the form that Markdown wants."""
    found = _TYPED_ENTRY.match(line)
    assert found
    indent = re.sub(r"[^ \t]", " ", found["indent"])
    rest = line[found.end() :]
    bullet = found["bullet"] or "-"
    bullet = bullet if bullet[-1] in "-*+.)" else "-"
    if found["box"] or found["sign"]:
        return f"{indent}{bullet} {found['box'] or _TYPED_BOXES[found['sign']] + ' '}{rest}"
    if found["gap"] and rest[:1] not in "-*":
        return f"{indent}{bullet}{re.sub(r'[^ ]', ' ', found['gap'])}{rest}"
    if found["gap"] or (bullet[0].isdigit() and rest[:1].isupper()):
        return f"{indent}{bullet} {rest}"
    return re.sub(r"^(#{1,6})(?:\xa0|(?=[A-Z][a-z]+ \d))", r"\1 ", line)


class Document:
    def __init__(self, source: str, file_name: str, notes: dict[int, str] | None = None) -> None:
        """`notes` gives, by line, the details of entries that have no lines under them, as a table's rows have not."""
        self.front_matter = ""
        if front := _FRONT_MATTER.match(source):
            self.front_matter = "\n".join(map(_head, front[0].split("\n")))
            source = "\n" * front[0].count("\n") + source[front.end() :]
        self.file_name = file_name
        self._notes = notes or {}
        self.lines = _LONG_GAP.sub(" ", source).split("\n")
        self.root = Block("", 0, len(self.lines), 0, level=ROOT_LEVEL)
        code = find_code(self.lines, file_name)
        # each code fence's first line of content, and its content
        self.fences = [(fence.start + 1, fence.content(self.lines)) for fence in code.fences]
        self.doubts = code.doubts
        self.warnings: list[str] = []
        self.has_prose = False
        self.literal_lines: set[int] = code.lines  # in code fences, comments and `<pre>`
        self._sections = [self.root]  # those that are open, outermost first
        self._build(_parser().parse(self._for_the_parser(code.fences)))

    def where(self, block: Block) -> str:
        return f"{self.file_name}:{block.start + 1}"

    def warn(self, block: Block, text: str) -> None:
        self.warnings.append(f"{self.where(block)}: {text}")

    def doubt(self, line: int, text: str) -> None:
        self.doubts.append(f"{self.file_name}:{line + 1}: {text}")

    def prose_lines(self, start: int = 0, end: int | None = None) -> Iterator[tuple[int, str]]:
        """The lines that are neither code nor blank, with their numbers."""
        for number in range(start, len(self.lines) if end is None else end):
            if number not in self.literal_lines and (text := _head(self.lines[number]).strip()):
                yield number, text

    def opening_lines(self, block: Block) -> list[tuple[int, str]]:
        """What is said of a block as a whole: its lines down to the first heading or checkbox inside it."""
        inner = (child.start for child in block.children if child.level or child.checkbox is not None or child.number)
        front = enumerate(self.front_matter.split("\n")) if block is self.root else ()
        fields = [(number, text) for number, text in front if text.lower().startswith(("status:", "state:"))]
        return [*fields, *self.prose_lines(block.text_start, next(inner, block.end))]

    def text(self, block: Block, without: list[Block], *, code: bool = True) -> str:
        """The lines under a block's title, less comments and the inner blocks in `without`, given in order."""
        edges = [block.text_start, *(edge for other in without for edge in (other.start, other.end)), block.end]
        numbers = (n for start, end in zip(edges[::2], edges[1::2], strict=True) for n in range(start, end))
        rest_of_title = [line[len(_head(line)) :].strip() for line in self.lines[block.start : block.text_start]]
        lines = [*filter(None, rest_of_title), *(self.lines[n] for n in numbers if code or n not in self.literal_lines)]
        # A task cannot hold a longer line than this, so no more of one is searched.
        text = "\n".join(line.rstrip() if code else line[: limits.BODY_BYTES_MAX].rstrip() for line in lines)
        text = re.sub(r"\n{3,}", "\n\n", textwrap.dedent(text)).strip("\n")
        return re.sub(r"(^|\n+)-{3,}$", "", text) or self._notes.get(block.start, "")

    def _for_the_parser(self, fences: list[Fence]) -> str:
        """The text with each fence emptied, since the parser would end a nested one too soon."""
        lines = [_head(line) + _closing_tag(line) for line in self.lines]
        for fence in fences:
            if not fence.is_closed:
                self._refuse_if_it_hides_work("code fence", fence.start, fence.content(self.lines))
            lead = lines[fence.start].expandtabs(4)[: fence.column]
            lines[fence.start : fence.end] = [""] * (fence.end - fence.start)
            lines[fence.end - 1] = " " * fence.column + "```"
            lines[fence.start] = lead + "```"
        return "\n".join(map(_as_strict_markdown, lines))

    def _refuse_if_it_hides_work(self, what: str, start: int, content: str) -> None:
        if re.search(r"^[ \t]*+([-*+] \[.\]|\d++[.)] |#++ )", content, re.MULTILINE):
            problem = f"this {what} is never closed, and what follows it looks like more of the plan."
            raise bad_plan(f"{self.file_name}:{start + 1}", problem, "Close it and import again.")

    def _build(self, tokens: list[Token]) -> None:
        entries: list[Block] = []  # those that are open, outermost first
        lead_in = ""
        quote_depth = 0
        for index, token in enumerate(tokens):
            start, end = token.map or (0, 0)
            if token.level >= _DEPTH_MAX - 2:
                raise bad_plan(f"{self.file_name}:{start + 1}", "this is nested too deeply.")
            if token.type == "html_block":
                self._add_html(token, start, end)
            elif token.tag == "blockquote":
                quote_depth += token.nesting
            elif quote_depth:
                if token.type == "inline" and _CHECKBOX.match(token.content):
                    self.warnings.append(
                        f"{self.file_name}:{start + 1}: a checkbox in a quotation is not read as a task."
                    )
            elif token.type == "list_item_open":
                siblings = (entries or self._sections)[-1].children
                entry = Block("", start, end, start + 1, number=token.info)
                entry.first_in_list = tokens[index - 1].nesting == 1
                entry.lead_in = lead_in if entry.first_in_list else siblings[-1].lead_in
                lead_in = ""
                siblings.append(entry)
                entries.append(entry)
            elif token.type == "list_item_close":
                entries.pop()
                lead_in = ""
            elif token.type == "inline":
                lead_in = self._read_inline(tokens, index, entries)

    def _read_inline(self, tokens: list[Token], index: int, entries: list[Block]) -> str:
        """Read the text of an entry, a heading or a paragraph. Returns the lead-in for a list that follows."""
        token, opening = tokens[index], tokens[index - 1]
        start = token.map[0] if token.map else 0
        last_line = token.content.rpartition("\n")[2].strip()[-200:]
        if entries and tokens[index - 2].type == "list_item_open":
            self._set_title(entries[-1], token.content, start)
            _split_checklist_from_bullets((entries[:-1] or self._sections)[-1].children)
            return last_line if "\n" in token.content else ""
        if entries:
            return last_line
        if opening.type == "heading_open" and opening.map:
            self._open_section(token.content, start, opening.map[1], int(opening.tag[1]))
            return ""
        return last_line if self._read_paragraph(token.content, start) else ""

    def _add_html(self, token: Token, start: int, end: int) -> None:
        if "-->" not in token.content and "</pre>" not in token.content:
            self._refuse_if_it_hides_work("comment", start, token.content)
        self.literal_lines.update(range(start, end))
        if token.content.lstrip().startswith("<!--"):
            self.lines[start:end] = [""] * (end - start)

    def _set_title(self, entry: Block, content: str, start: int) -> None:
        """The title is the first line, and any lines that a wrapped sentence runs on to."""
        lines = content.split("\n")
        count = 1
        while count < min(len(lines), 50) and _continues(lines[count - 1], lines[count].lstrip()):
            count += 1
        entry.title = " ".join(lines[:count])
        entry.text_start = start + count
        self._take_checkbox(entry)

    def _take_checkbox(self, block: Block) -> None:
        title = " ".join(_COMMENT.sub(lambda found: found[1] or "", block.title).split())
        if (box := _CHECKBOX.match(title)) and box[1] != "P":  # `[P]` marks parallel work.
            block.checkbox = box[1].strip().removesuffix("\ufe0f")
            block.starred = bool(box[2])
            title = title[box.end() :]
        block.title = title

    def _open_section(self, title: str, start: int, text_start: int, level: int) -> None:
        while self._sections[-1].level >= level:
            self._sections.pop().end = start
        section = Block(title, start, len(self.lines), text_start, level)
        self._take_checkbox(section)
        self._sections[-1].children.append(section)
        self._sections.append(section)

    def _read_paragraph(self, content: str, start: int) -> bool:
        """Open a section at each line such as `**Phase 2: Storage**`. True if the paragraph ends in prose."""
        found = None
        for number, line in enumerate(content.split("\n"), start):
            if found := _LINE_AS_HEADING.match(line.strip()):
                self._open_section(line.strip(), number, number + 1, PHASE_LINE_LEVEL if found[1] else _STEP_LINE_LEVEL)
            else:
                self.has_prose = True
        return not found


def _split_checklist_from_bullets(siblings: list[Block]) -> None:
    """Markdown joins a checklist to the bullets before it, but the bullets' lead-in is not about the checklist."""
    entry = siblings[-1]
    if (
        entry.lead_in
        and not entry.first_in_list
        and entry.checkbox is not None
        and siblings[-2].checkbox is None
        and not entry.number
    ):
        entry.lead_in = ""
        entry.first_in_list = True


def _continues(line: str, following: str) -> bool:
    """Whether `following` is the rest of a sentence that was wrapped."""
    if re.match(r"[*_<]|[\w ]{1,30}:(\s|$)|[a-z][.)] ", following) or line.rstrip().endswith(("**", ".", ":")):
        return False
    wrapped = len(line) >= 60 or re.search(r"(,|\b(an?|and|for|from|in|of|on|or|the|to|with))\s*$", line)
    return bool(wrapped) or not following[:1].isupper() or bool(re.match(r"T\d", following))
