"""The templates, and what they may call. Whatever a member wrote comes out as text."""

import re
import zlib
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from markupsafe import Markup, escape

from nightcrew._protocol import views
from nightcrew._protocol.destinations import Destination, split_destinations
from nightcrew._protocol.failures import cause_of
from nightcrew._protocol.plans import reason_shown
from nightcrew._protocol.times import instant, millis, roughly
from nightcrew_agents._actions.reviews.line_comments import hold_on_work, key_for_comments
from nightcrew_agents._dashboard import task_form
from nightcrew_agents._dashboard.forms import WHILE_PAUSED
from nightcrew_agents._dashboard.typed_text import as_typed, web_link
from nightcrew_agents._text import brief_order, descriptions, landing_queue, safe, task_fields, to_review, track_record
from nightcrew_agents._text.open_decisions import blocking_question
from nightcrew_agents._text.outlook import verdict
from nightcrew_agents._text.repositories import RepoLabels


def link(url: str) -> Markup:
    """An address from a forge. Only one of the web becomes a link, and any other stays text."""
    shown = safe.one_line(url, 400)
    if not url.lower().startswith(("http://", "https://")) or shown != url:
        return escape(shown)
    return web_link(url)


def _printable_value(value: object) -> object:
    if value is None:
        return ""
    return safe.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@pass_context
def _clock(variables: Mapping[str, Any], moment: datetime | None) -> str:
    return safe.clock(moment, variables["now"], variables["backend"].tz) if moment else ""


@pass_context
def _age(variables: Mapping[str, Any], moment: datetime) -> str:
    return roughly(millis(variables["now"]) - millis(moment))


def _agent_status(agent: views.Agent) -> str:
    if agent.runtime == "person":
        return "person"
    return agent.activity if descriptions.agent_state(agent) == "alive" else descriptions.agent_state(agent)


def _cause(failure: str) -> str:
    """The line that says why. If none stands out, the first says what failed and the last is likeliest to say why."""
    cause, lines = cause_of(failure), failure.strip().splitlines()
    return f"{lines[0]} … {lines[-1]}" if cause == failure and len(lines) > 1 else cause


def _with_code(own_words: str) -> Markup:
    """For nightcrew's own sentences, which put a command between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(safe.printable(own_words)))))


def _may_be_private(hosts: str) -> bool:
    return any(Destination.parse(host).may_be_private for host in split_destinations(hosts))


_templates = Environment(
    loader=PackageLoader("nightcrew_agents._dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_printable_value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "text": safe,
    "describe": descriptions,
    "fields": task_fields,
    "task_form": task_form,
    "landing": landing_queue,
    "order": brief_order,
    "track": track_record,
    "to_review": to_review,
    "WHILE_PAUSED": WHILE_PAUSED,
}
_templates.filters |= {
    "as_typed": as_typed,
    "link": link,
    "clock": _clock,
    "age": _age,
    "agent_status": _agent_status,
    "question": blocking_question,
    "millis": millis,
    "instant": instant,
    "checksum": lambda text: f"{zlib.crc32(text.encode()):x}",
    "verdict": verdict,
    "with_code": _with_code,
    "may_be_private": _may_be_private,
    "reason_shown": reason_shown,
    "state": descriptions.task_state,
    "hold_on_work": hold_on_work,
    "key_for_comments": key_for_comments,
    "cause": _cause,
    "line": safe.one_line,
    "size": lambda page: len(page.items) + page.remaining,
    "commas": "{:,}".format,
}


def render(template: str, variables: dict[str, Any]) -> str:
    return _templates.get_template(f"{template}.html").render(
        {"team": None, "down": False, "repos": RepoLabels()} | variables
    )
