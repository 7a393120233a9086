"""The words in a task's text that may be paths, and whether each is named to be changed or only cited."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LOOK_BACK = 160  # characters
_WORD_MAX = 400

_FENCE = re.compile(r"\s*(?:[-*]\s+)?(```+|~~~+)[^`]*$")
_FILE_COMMENT = re.compile(r"\s*(?://|#|--|/\*|<!--)\s*(?:[Ff]ile:\s*)?(\S+/\S+\.\w+)\s*(?:\*/|-->)?\s*$")
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,12}://[^\s`)>]+")
_LINK = re.compile(r"(?<![\w/])\[([^\[\]\n]{0,200})\]\(([^\s()]{0,400})\)(?!/)")
_WORD = re.compile(
    r"`([^`]{1,400})`|((?:\{[^\s{}]{0,200}\}|[^\s`\",;|=\u2013\u2014\u2018-\u201d\u2192\u3000-\u303f\uff01-\uff1f])+)"
)
_PLACE = re.compile(r"(?<=\w)(?:::?[\w:~\[\]-]+|#[\w-]+|\(\d+(?:,\d+)?\)|['\u2019]s)$")
_BARE = re.compile(
    r"(?:Docker|Make|Just|Proc|Gem|Rake|Jenkins|Caddy|Container)file|README|CHANGELOG|LICENSE|CODEOWNERS"
)
_CHANGING_COMMAND = re.compile(r"(?:git )?(?:touch|mv|rm|mkdir) ")

_CHANGES = (
    "add|append|create|update|edit|modify|change|implement|write|rewrite|fix|remove|delete|rename|move|refactor"
    "|extend|replace|document|record|mark|put|save|generate|split|extract|wire|register|amend|revise|correct"
)
_CHANGING = re.compile(rf"\b(?:{_CHANGES})\b", re.IGNORECASE)
_FILLER = r"(?:[\s:(*_]+(?:the|also|our|existing|current|file|e\.g\.|section|of|in(?= the)))*[\s:(*_]*$"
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
_OPENS_LOOKING = re.compile(r"(?:^|[(,:]|\b(?:and|then|first)\b)[\W\d]*(?:see|read|consult|refer|follow|run)\b", re.I)
_OPENS_SEEING = re.compile(r"(?:^|[(,:])[\W\d]*see\b", re.IGNORECASE)
_FORBIDS = re.compile(
    r"\b(?:do not|don['\u2019]t|never|without|must not|no)\s+(?:touch|chang|edit|modify)\w*(?: to| in)?" + _FILLER, re.I
)
_SPARED = re.compile(
    r"[`*\s]*(?:\(?(?:as|for) (?:an? |the )?(?:reference|guide|template|example|context)|alone|unchanged|untouched"
    r"|(?:all |still )?pass(?:es)?(?=\W*$| and\b))\b"
)
_LABEL = re.compile(
    r"[\W\d]*(?:references?|refs?|see(?: also)?|read(?: first|ing)?|context|background|related|spec|requirements?"
    r"|validates|prerequisites|inputs?|test strategy|verify|verification)[*_\s]*(?::(?P<rest>.*)|$)",
    re.IGNORECASE,
)
_JOINER = re.compile(r"[\s,&+]*(?:\([^()]*\))?[\s,]*(?:(?:and|or|plus)\s*)?")
_REQUEST = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|[Rr]oute|[Ee]ndpoint|URL|[Pp]ackage|install)s?[\s:]*$")


class Mention(NamedTuple):
    text: str
    sentence: int
    before: str  # the words since the start of its sentence
    quoted: bool
    listed: bool  # it goes on a list from the mention before it
    cited: bool
    cited_if_document: bool
    changed: bool  # a verb of change comes just before it


def mentions(text: str) -> Iterator[Mention]:
    number, under_label = 0, False
    for line in _prose(text):
        label = _LABEL.match(line)
        under_label = under_label and bool(re.match(r"\s*[-*+]\s+[`\[]?\S*[./]", line) or not line.strip())
        if label and not (label["rest"] or "").strip("*_ "):
            under_label = True
        line = _LINK.sub(lambda link: f"`{link[2]}`" if link[2] else link[1], _URL.sub("", line))
        for sentence in re.split(r"(?<!e\.g)(?<!i\.e)(?<!cf)[.;!?]\s+", line):
            number += 1
            yield from _in_sentence(sentence, number, under_label or bool(label and _is_all_cited(label)))


def _is_all_cited(label: re.Match[str]) -> bool:
    return not _CHANGING.search(re.sub(r"\S*[./]\w\S*", "", label["rest"] or ""))


def _prose(text: str) -> Iterator[str]:
    """Of fenced code, only a comment that is just a file's path counts."""
    fence = ""
    for line in text.splitlines():
        found = _FENCE.match(line)
        if found and found[1].startswith(fence):
            fence = "" if fence else found[1]
        elif not fence:
            yield line
        elif comment := _FILE_COMMENT.match(line[:_WORD_MAX]):
            yield f"`{comment[1]}`"


def _in_sentence(sentence: str, number: int, all_cited: bool) -> Iterator[Mention]:
    last: Mention | None = None
    end = 0
    for found in _WORD.finditer(sentence):
        word = found[1] or found[2]
        if len(word) > _WORD_MAX or not (re.search(r"[/\\]|\.\w", word) or _BARE.search(word)):
            continue
        words = word.split()[1:] if found[1] and _CHANGING_COMMAND.match(word) else [word]
        texts = [text for text in map(_trimmed, words) if re.search(r"[/.]", text) or _BARE.fullmatch(text)]
        if not texts or texts[0].lower() in ("e.g", "i.e", "and/or"):
            continue
        start = max(0, found.start() - _LOOK_BACK)
        gap = sentence[max(end, start) : found.start()]
        end = found.end()
        if last and _JOINER.fullmatch(gap):
            last = last._replace(listed=True)
        else:
            unchanged = _CHANGING.split(gap)[-1]
            cited = all_cited or any(cue.search(gap) for cue in (_CITES, _FORBIDS, _REQUEST))
            cited = cited or bool(_OPENS_SEEING.search(unchanged))
            looking = _OPENS_LOOKING.search(unchanged if unchanged == gap else f"x{unchanged}")
            changed = unchanged != gap and (len(unchanged.split()) < 2 or bool(re.search(r"\b(to|into)\W*$", gap)))
            changed = changed or bool(re.search(r"\b(?:document|record|update|note)\b", gap, re.IGNORECASE))
            document = bool(looking or _CITES_A_DOCUMENT.search(gap))
            last = Mention("", number, sentence[start : found.start()], False, False, cited, document, changed)
        spared = bool(_SPARED.match(sentence, end))
        for text in texts:
            yield last._replace(text=text, quoted=bool(found[1]), cited=last.cited or spared)


def _trimmed(word: str) -> str:
    """Without the punctuation, emphasis and line numbers around it. A path's own brackets are paired, and stay."""
    word = re.sub(r"\\(?=[_\[\]()*])(?!\[[^\\]*\]\\|\([^\\]*\)\\|__\w+__\.)", "", word.strip()).replace("\\", "/")
    while True:
        was = word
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
        word = _PLACE.sub("", word)
        if word == was:
            return word
