"""Finding the keys of .nightcrew.toml that are misspelt or misplaced, and would leave a gate or a safeguard off.

Within nightcrew's own tables every unknown key is refused. At the top, one is refused only if it looks like a mistake.
Any other may be a later release's or the repository's own, so it is passed over, and `doctor` names it.
"""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from nightcrew._host.project import TOP_KEYS
from nightcrew._host.toml_text import Keys, walk
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.submissions import ReviewPolicy
from nightcrew_agents._execution.box.policy import SandboxPolicy
from nightcrew_agents._execution.forge_policy import ForgePolicy

MOMENTS = ("task_created", "task_completed", "teammate_idle")
_GATE_KEYS = ("run", "timeout", "serial")
_TABLES = {
    "on": MOMENTS,
    "sandbox": SandboxPolicy.__struct_fields__,
    "review": ReviewPolicy.__struct_fields__,
    "forge": ForgePolicy.__struct_fields__,
}
# A file that lacks `team` or `repo` is refused anyway, so a key that only resembles one of them is no mistake.
_OPTIONAL_TOP_KEYS = tuple(key for key in TOP_KEYS if key not in ("team", "repo"))


def _nearest(key: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(key.strip().lower(), known, n=1, cutoff=0.75)), None)


def did_you_mean(key: str, known: Iterable[str]) -> str:
    """A question and a space, or nothing."""
    near = _nearest(key, known)
    return f"Did you mean `{near}`? " if near else ""


def where_it_belongs(key: str) -> str | None:
    if key in TOP_KEYS:
        return f"in a table of its own, [{key}]" if key in ("gates", *_TABLES) else "at the top, above every [table]"
    if key in _GATE_KEYS:
        return 'in a gate, as in `tests = { run = "pytest -q", timeout = "10m" }`'
    tables = [f"[{table}]" for table, keys in _TABLES.items() if key in keys]
    return f"under {' or '.join(tables)}" if tables else None


def _named(keys: Keys) -> str:
    *tables, key = keys
    return quote_input(key) + (f" under [{'.'.join(tables)[:100]}]" if tables else "")


def _misplaced(keys: Keys, meant: str) -> tuple[str, str]:
    return f"has {_named(keys)}, where it has no effect", f"`{meant}` belongs {where_it_belongs(meant)}."


def _unknown_in(table: object, place: Keys, known: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for key in table if isinstance(table, dict) else ():
        if key in known:
            continue
        if where_it_belongs(key):
            yield _misplaced((*place, key), key)
        else:
            hint = f"The keys there are {', '.join(known)}. If a later nightcrew added this one, upgrade."
            yield f"has the unknown key {_named((*place, key))}", did_you_mean(key, known) + hint


def _mistakes_at_the_top(key: str, value: object) -> Iterator[tuple[str, str]]:
    if near := _nearest(key, _OPTIONAL_TOP_KEYS):
        found, meant = (f"table [{key}]", f"[{near}]") if isinstance(value, dict) else (f"key `{key}`", f"`{near}`")
        yield f"has the unknown {found}", f"Did you mean {meant}? If not, give it a name that is less like it."
    if not isinstance(value, dict) and where_it_belongs(key):
        yield _misplaced((key,), key)
    for keys, _ in walk(value, (key,)):
        if moment := _nearest(keys[-1], MOMENTS):
            yield _misplaced(keys, moment)


def _mistakes_in_gates(gates: object, used: list[object]) -> Iterator[tuple[str, str]]:
    seen: set[str] = set()
    for name, gate in gates.items() if isinstance(gates, dict) else ():
        if name.lower() in seen:
            yield f"has two gates named {quote_input(name.lower())}", "Case does not tell gates apart. Rename one."
        seen.add(name.lower())
        is_no_gate = isinstance(gate, list | bool | int) or (name in MOMENTS and name not in used)
        if is_no_gate and where_it_belongs(name):
            yield _misplaced(("gates", name), name)
        yield from _unknown_in(gate, ("gates", name), _GATE_KEYS)


def _mistakes(document: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        if key not in TOP_KEYS:
            yield from _mistakes_at_the_top(key, value)
            continue
        for keys, inner in walk(value, (key,)):
            if "\0" in keys[-1] or (isinstance(inner, str) and "\0" in inner):
                yield f"has a NUL character in {_named(keys)}", "Remove it: no command or name can hold one."
    for table, known in _TABLES.items():
        yield from _unknown_in(document.get(table), (table,), known)
    yield from _unknown_in(document.get("setup"), ("setup",), _GATE_KEYS)
    yield from _mistakes_in_gates(document.get("gates"), [name for _, name in walk(document.get("on"))])


def refuse_mistaken_keys(document: Mapping[str, Any], source: str) -> None:
    for fault, hint in _mistakes(document):
        raise Refused("bad_config", f"{source} {fault}.", hint)
