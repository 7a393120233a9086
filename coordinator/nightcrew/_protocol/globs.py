"""What members and the coordinator must agree on about the spelling of patterns."""

import re
import unicodedata

# What a backslash may stand before. Brackets are literal anyway, but people escape them from habit.
ESCAPABLE = "*?{},\\[]"

# A comma is special only between braces, and those are escaped.
_ESCAPES = {ord(special): "\\" + special for special in "*?{}\\"}


def literal(path: str) -> str:
    """The pattern that stands for this path alone."""
    return path.translate(_ESCAPES)


def fold(text: str) -> str:
    """One spelling for all that differ only in case or Unicode form."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def spellable(pattern: str) -> str:
    """A real file's name may have characters that no pattern can hold, and each of those becomes `?`."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", pattern)
