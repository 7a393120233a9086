"""The words in a task's text that may be paths, and whether each is named to be changed or only cited."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nightcrew_agents._plans.formats.markdown.fences import find_code

_LOOK_BACK = 160  # characters
_WORD_MAX = 400
_TRIMS_MAX = 8  # layers of punctuation around a path

# No path is this long, and the patterns below would be slow on such a word, or on such a gap.
_LONG_WORD = re.compile(rf"(?<!\S)\S{{{4 * _WORD_MAX},}}")
_LONG_GAP = re.compile(r"\s{9,}")
_FILE_COMMENT = re.compile(r"\s*(?://|#|--|/\*|<!--)\s*(?:[Ff]ile:\s*)?(\S+/\S+\.\w+)\s*(?:\*/|-->)?\s*$")
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,12}://[^\s`)>]+")
_LINK = re.compile(r"(?<![\w/])\[([^\[\]\n]{0,200})\]\(([^\s()]{0,400})\)(?!/)")
_WORD = re.compile(
    r"`([^`]{1,400})`|((?:\{[^\s{}]{0,200}\}|[^\s`\",;|=\u2013\u2014\u2018-\u201d\u2192\u3000-\u303f\uff01-\uff1f])+)"
)
# What may follow a path: `:40`, `::Class`, `#anchor`, `(3,7)` or `'s`.
_POSITION_SUFFIX = re.compile(r"(?<=\w)(?:::?[\w:~\[\]-]+|#[\w-]+|\(\d+(?:,\d+)?\)|['\u2019]s)$")
_NO_EXTENSION = re.compile(
    r"(?:Docker|Make|Just|Proc|Gem|Rake|Jenkins|Caddy|Container)file|README|CHANGELOG|LICENSE|CODEOWNERS"
)
_CHANGING_COMMAND = re.compile(r"(?:git )?(?:touch|mv|rm|mkdir) ")

_CHANGES = (
    "add|append|create|update|edit|modify|change|implement|write|rewrite|fix|remove|delete|rename|move|refactor"
    "|extend|replace|document|record|mark|put|save|generate|split|extract|wire|register|amend|revise|correct"
)
_CHANGING = re.compile(rf"\b(?:{_CHANGES})\b", re.IGNORECASE)
_FILLER = r"(?:[\s:(*_]+(?:the|also|our|existing|current|file|e\.g\.|section|of|in(?= the)))*[\s:(*_]*$"
# Patterns that end in `_FILLER` are matched against the words that lead up to a path.
_CITES = re.compile(
    r"(?:\b(?:see|read|reads|consult|per|according to|refer(?:ring)? to|references?|based on|like|similar to|cf\."
    r"|mirror(?:ing|s)?|model(?:l)?ed (?:on|after)|follow(?:ing|s)?(?<!the following)|run|running|execute|against"
    r"|imports?(?: \S+)? from|as (?:\w+ )?in|unlike|not|except)"
    r"|\b(?:follow\w*|like|us(?:e|ing)|same|copy|match\w*)\b[\w\s-]{0,40}"
    r"\b(?:pattern|example|convention|style|approach|way)s? (?:\w+ )?(?:in|of|from|as))" + _FILLER,
    re.IGNORECASE,
)
_CITES_A_DOCUMENT = re.compile(
    r"\b(?:(?:described|defined|specified|documented|shown|outlined|listed|explained|given|found|detailed|stated"
    r"|set out|are|is) (?:in|by|at)|from|using|use|with|match(?:es|ing)?|review|check|validate|verify)" + _FILLER,
    re.IGNORECASE,
)
_CLAUSE_OF_LOOKING = re.compile(
    r"(?:^|[(,:]|\b(?:and|then|first)\b)[\W\d]*(?:see|read|consult|refer|follow|run)\b", re.I
)
_CLAUSE_OF_SEEING = re.compile(r"(?:^|[(,:])[\W\d]*see\b", re.IGNORECASE)
_FORBIDS = re.compile(
    r"\b(?:do not|don['\u2019]t|never|without|must not|no)\s+(?:touch|chang|edit|modify)\w*(?: to| in)?" + _FILLER, re.I
)
# What follows a path that is not to change, as in `a.py as a reference` or `leave a.py alone`.
_LEFT_ALONE = re.compile(
    r"[`*\s]*(?:\(?(?:as|for) (?:an? |the )?(?:reference|guide|template|example|context)|alone|unchanged|untouched"
    r"|(?:all |still )?pass(?:es)?(?=\W*$| and\b))\b"
)
_CITING_LABEL = re.compile(
    r"[\W\d]*(?:references?|refs?|see(?: also)?|read(?: first|ing)?|context|background|related|spec|requirements?"
    r"|validates|prerequisites|inputs?|test strategy|verify|verification)[*_\s]*(?::(?P<rest>.*)|$)",
    re.IGNORECASE,
)
_JOINER = re.compile(r"[\s,&+]*(?:\([^()]*\))?[\s,]*(?:(?:and|or|plus)\s*)?")
_REQUEST = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|[Rr]oute|[Ee]ndpoint|URL|[Pp]ackage|install)s?[\s:]*$")


class Mention(NamedTuple):
    text: str
    sentence: int  # its number in the text
    before: str  # the words since the start of its sentence
    quoted: bool = False
    continues_list: bool = False  # Only a comma or `and` parts it from the previous mention.
    cited: bool = False  # The task refers to the path, and is not to change it.
    cited_if_document: bool = False
    after_change_verb: bool = False


def mentions(text: str) -> Iterator[Mention]:
    number = 0
    under_label = False  # in a list of paths under a line such as `References:`
    for line in _prose(text):
        label = _CITING_LABEL.match(line)
        if line.strip() and not re.match(r"\s*[-*+]\s+[`\[]?\S*[./]", line):
            under_label = False
        if label and not (label["rest"] or "").strip("*_ "):
            under_label = True
        all_cited = under_label or bool(label and _asks_for_no_change(label["rest"] or ""))
        line = _LINK.sub(lambda link: f"`{link[2]}`" if link[2] else link[1], _URL.sub("", line))
        for sentence in re.split(r"(?<!e\.g)(?<!i\.e)(?<!cf)[.;!?]\s+", line):
            number += 1
            yield from _in_sentence(sentence, number, all_cited=all_cited)


def _asks_for_no_change(text: str) -> bool:
    without_paths = re.sub(r"(?<!\S)\S*[./]\w\S*", "", text)
    return not _CHANGING.search(without_paths)


def _prose(text: str) -> Iterator[str]:
    """The lines outside code fences. Inside a fence, only a comment that is just a file's path counts."""
    lines = text.splitlines()
    code = find_code(lines, "").lines
    for number, line in enumerate(lines):
        if number not in code:
            yield _LONG_GAP.sub(" ", _LONG_WORD.sub("…", line))
        elif comment := _FILE_COMMENT.match(line[:_WORD_MAX]):
            yield f"`{comment[1]}`"


def _in_sentence(sentence: str, number: int, *, all_cited: bool) -> Iterator[Mention]:
    """The paths of one list, as in `see a.py and b.py`, all take their meaning from the words before the first."""
    shared: Mention | None = None
    end = 0
    for found in _WORD.finditer(sentence):
        quoted = bool(found[1])
        paths = _paths_in(found[1] or found[2], quoted=quoted)
        if not paths:
            continue
        start = max(0, found.start() - _LOOK_BACK)
        gap = sentence[max(end, start) : found.start()]
        end = found.end()
        if shared and _JOINER.fullmatch(gap):
            shared = shared._replace(continues_list=True)
        else:
            shared = _led_by(gap, Mention("", number, sentence[start : found.start()]))
        cited = all_cited or shared.cited or bool(_LEFT_ALONE.match(sentence, end))
        for path in paths:
            yield shared._replace(text=path, quoted=quoted, cited=cited)


def _paths_in(word: str, *, quoted: bool) -> list[str]:
    """The word if it may be a path, or the arguments of a quoted command such as `mv a.py b.py`."""
    if len(word) > _WORD_MAX or not (re.search(r"[/\\]|\.\w", word) or _NO_EXTENSION.search(word)):
        return []
    words = word.split()[1:] if quoted and _CHANGING_COMMAND.match(word) else [word]
    paths = [text for text in map(_trimmed, words) if re.search(r"[/.]", text) or _NO_EXTENSION.fullmatch(text)]
    return [] if paths and paths[0].lower() in ("e.g", "i.e", "and/or") else paths


def _led_by(gap: str, mention: Mention) -> Mention:
    """The mention, marked by what `gap`, the words since the previous path, asks to be done with it."""
    since_verb = _CHANGING.split(gap)[-1]  # all of `gap`, if it has no verb of change
    has_verb = since_verb != gap
    cited = any(cue.search(gap) for cue in (_CITES, _FORBIDS, _REQUEST)) or _CLAUSE_OF_SEEING.search(since_verb)
    # The `x` stands for the verb, so that the words after it are not taken to open a clause.
    looking = _CLAUSE_OF_LOOKING.search(f"x{since_verb}" if has_verb else gap)
    is_verbs_object = has_verb and (len(since_verb.split()) < 2 or re.search(r"\b(to|into)\W*$", gap))
    return mention._replace(
        cited=bool(cited),
        cited_if_document=bool(looking or _CITES_A_DOCUMENT.search(gap)),
        after_change_verb=bool(is_verbs_object or re.search(r"\b(?:document|record|update|note)\b", gap, re.I)),
    )


def _trimmed(word: str) -> str:
    """The word without the punctuation, emphasis and line numbers around it. A path's paired brackets stay."""
    # Drop Markdown's escapes, and read any other backslash as a separator, as in `src\[id]\page.tsx`.
    word = re.sub(r"\\(?=[_\[\]()*])(?!\[[^\\]*\]\\|\([^\\]*\)\\|__\w+__\.)", "", word.strip()).replace("\\", "/")
    for _ in range(_TRIMS_MAX):
        untrimmed = word
        word = word.rstrip(".:!?'").lstrip("'")
        for opener, closer in ("()", "[]", "<>"):
            if word.startswith(opener) and word.endswith(closer) and word.find(closer) == len(word) - 1:
                word = word[1:-1]
            elif word.count(opener) > word.count(closer):
                word = word[1:] if word.startswith(opener) else word[: word.rfind(opener)]
            elif word.count(opener) < word.count(closer):
                word = word.removesuffix(closer)
        if emphasised := re.fullmatch(r"([*_]{1,3})(?![/.*]\w*$|/)(.+\.\w*[^\W_]|.+/)[.:]?\1", word):
            word = emphasised[2]
        word = re.sub(r"(\.[^\W_]+)[.:]?[*_]+$", r"\1", re.sub(r"^\*\*(?=\w)", "", word))
        word = _POSITION_SUFFIX.sub("", word)
        if word == untrimmed:
            return word
    return ""
