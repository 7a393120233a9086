"""What people type, read into what commands carry: lists, long texts, durations and times."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time, timedelta, tzinfo

from nightcrew._protocol import limits
from nightcrew._protocol.names import shown
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import millis, parse_duration

_YEARS = range(1971, 9998)


def words(values: Iterable[str] | None) -> tuple[str, ...]:
    """The values of a repeatable option, each of which may be several with commas between."""
    return tuple(word.strip() for value in values or () for word in value.split(",") if word.strip())


def text_or_stdin(text: str) -> str:
    if text != "-":
        return text
    data = sys.stdin.buffer.read(limits.WIRE_BYTES_MAX + 1) if sys.stdin else b""
    if len(data) > limits.WIRE_BYTES_MAX:
        message = f"The text on stdin is over the limit of {limits.BODY_BYTES_MAX // limits.KB} KB."
        raise Refused("too_large", message, "Put it in a file, and name the file instead.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        message = f"The text on stdin is not valid UTF-8, at byte {error.start}."
        raise Refused("bad_text", message, "Convert it to UTF-8 and try again.") from None


def duration(text: str | None) -> int | None:
    return None if text is None else parse_duration(text)


def time_or_duration(
    text: str | None, now: Callable[[], datetime], tz: tzinfo | None, *, past: bool
) -> tuple[int | None, int | None]:
    """An instant or else a duration, in milliseconds. `02:00` is its next occurrence or, with `past`, its last."""
    if text is None:
        return None, None
    tidy = text.strip().upper()
    try:
        if re.fullmatch(r"[0-9]{1,2}(:[0-9]{2}){1,2}", tidy):
            wall, present = time.fromisoformat(tidy.zfill(len(tidy) + (tidy[1] == ":"))), now()
            found = list(_occurrences(wall, present, tz))
            at = millis(present)
            return (max(ms for ms in found if ms <= at) if past else min(ms for ms in found if ms > at)), None
        if re.match(r"[0-9]{4}-|[0-9]{8}(T|$)", tidy):
            moment = datetime.fromisoformat(tidy)
            if moment.year not in _YEARS:
                raise ValueError
            return round(moment.replace(tzinfo=moment.tzinfo or tz).timestamp() * 1000), None
        return None, parse_duration(text)
    except (ValueError, Refused) as error:
        if isinstance(error, Refused) and error.code != "bad_usage":
            raise
        hint = "Give a time such as 02:00 or 2030-01-31T02:00, or a duration such as 1h30m."
        raise Refused("bad_usage", f"{shown(text)} is not a time or a duration.", hint) from None


def _occurrences(wall: time, now: datetime, tz: tzinfo | None) -> Iterator[int]:
    """When clocks show `wall`, on the days around now. A time that the clocks skip counts as the hour after."""
    today = now.astimezone(tz).date()
    for days in range(-2, 3):
        moment = datetime.combine(today + timedelta(days), wall, tz)
        first, second = moment.timestamp(), moment.replace(fold=1).timestamp()
        yield round(first * 1000)
        if second > first:  # The clocks go back, and show it again.
            yield round(second * 1000)
