"""One result, and whether it meets its target."""

from statistics import median
from typing import NamedTuple

from msgspec import Struct


class Row(Struct):
    measure: str
    value: float
    unit: str
    baseline: str
    baseline_value: float
    ratio: float
    target: str
    met: bool | None  # None if the row is only for comparison


class NotRun(Struct):
    measure: str
    baseline: str
    not_run: str  # why


class Samples(NamedTuple):
    subject: list[float]
    baseline: list[float]


def latency_row(measure: str, baseline: str, seconds: Samples, *, at_most: float | None) -> Row:
    ours, theirs = 1000 * median(seconds.subject), 1000 * median(seconds.baseline)
    target, met = ("none", None) if at_most is None else (f"at most {at_most:g}x", ours / theirs <= at_most)
    return Row(measure, ours, "ms", baseline, theirs, ours / theirs, target, met)


def rate_row(measure: str, baseline: str, rates: Samples, *, at_least: float) -> Row:
    ours, theirs = median(rates.subject), median(rates.baseline)
    ratio = ours / theirs
    return Row(measure, ours, "a second", baseline, theirs, ratio, f"at least {at_least:g}x", ratio >= at_least)


def budget_row(measure: str, value: float, unit: str, *, under: float) -> Row:
    return Row(measure, value, unit, "its budget", under, value / under, "under 1x", value < under)
