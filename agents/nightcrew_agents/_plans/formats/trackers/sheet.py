"""The rows of a CSV file, by the names of its columns."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.formats.text import bad_plan, keyword

SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"  # those that Jira offers
_LINES_ABOVE_MAX = 10  # A spreadsheet may have a title above the header.
_HEADER_LENGTH_MAX = 120_000  # less than the csv module's limit on a cell


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]  # as keywords, such as `issue-key`


@dataclass(slots=True)
class Row:
    where: str
    cells: dict[str, list[str]]  # Those that are not empty, by column. Jira repeats a column for each of its values.

    def all(self, *columns: str) -> list[str]:
        return [cell for column in columns for cell in self.cells.get(column, ())]

    def first(self, *columns: str) -> str:
        return next(iter(self.all(*columns)), "")


def find_header(plan: Input, is_wanted: Callable[[set[str]], bool]) -> Header | None:
    """In a file that is not named as CSV, only the first line counts, and `|` is taken to be a Markdown table."""
    is_named = plan.path.suffix.lower() in SUFFIXES
    lines = plan.text[:_HEADER_LENGTH_MAX].split("\n")[: _LINES_ABOVE_MAX + 1 if is_named else 1]
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS if is_named else _DELIMITERS.removesuffix("|"):
            columns = [keyword(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            if is_wanted(set(columns)):
                return Header(number, delimiter, columns)
    return None


def rows(plan: Input, header: Header) -> Iterator[Row]:
    """Empty rows are left out, and so is the header where two exports were joined."""
    text = plan.text.split("\n", header.line - 1)[-1]
    reader = csv.reader(io.StringIO(text), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    where = f"{plan.name}:{header.line}"
    try:
        for record in reader:
            values = [cell.strip() for cell in record]
            if any(values[len(header.columns) :]):
                problem = f"this row has {len(values)} cells, and the header has {len(header.columns)}."
                raise bad_plan(where, problem, f"Put quotes around each cell that has {header.delimiter!r} in it.")
            pairs = [(column, value) for column, value in zip(header.columns, values, strict=False) if value]
            if not all(keyword(value) == column for column, value in pairs):
                cells = defaultdict(list)
                for column, value in pairs:
                    cells[column].append(value)
                yield Row(where, cells)
            where = f"{plan.name}:{header.line + reader.line_num}"
    except csv.Error as error:
        hint = f"Look for a quote that is not closed, or a cell of over {csv.field_size_limit():,} characters."
        raise bad_plan(where, f"this row cannot be read as CSV ({error}).", hint) from None
