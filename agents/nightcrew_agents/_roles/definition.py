"""Reading a role's Markdown file.

The CLI that defined the format accepts front matter that is not YAML (a description with colons in it, say), and many
published roles rely on that. So only the few keys that matter are read, each as a list of words.
"""

import re

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes.role import Role

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?![\w-]+[ \t]*:).*)*)", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_WORD = re.compile(r"\*|\w[\w.:*-]*(?:\([^)]*\))?")
_MODEL = re.compile(r"\w[\w.:@/\[\]-]*", re.ASCII)
_UNUSED_KEYS = ("permissionMode", "maxTurns", "mcpServers", "hooks", "memory", "effort")
_PROMPT_BYTES_MAX = 64_000  # A teammate's first prompt is one argument, which Linux limits to 128 KB.


def split_front_matter(data: bytes, origin: str) -> tuple[dict[str, str], str]:
    """The front matter's values, as written, and the text after it. Skills have the same form."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise Refused("bad_config", f"{origin} is not UTF-8 text.", "Save it as UTF-8.")
    text = _with_plain_line_ends(text)
    if found := _FRONT_MATTER.match(text):
        return _values(found[1]), text[found.end() :].strip()
    if re.match(r"\s*---[ \t]*\n", text):
        raise Refused("bad_config", f"The front matter of {origin} never ends.", "Put a line with --- after it.")
    return {}, text.strip()


def declared_name(data: bytes) -> str:
    """The `name` in a role's front matter, as it is typed after --role. Empty if there is none.

    A file in the wrong encoding may still give its name, so that whoever asks for that role is told of the fault.
    """
    found = _FRONT_MATTER.match(_with_plain_line_ends(data.decode("utf-8-sig", errors="replace")))
    written = _values(found[1]).get("name", "") if found else ""
    return "-".join(re.findall(r"\w+", written.lower()))


def _with_plain_line_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def _values(front_matter: str) -> dict[str, str]:
    return {key: _COMMENT.sub("", value).strip() for key, value in _ENTRY.findall(front_matter)}


def parse_role(name: str, data: bytes, origin: str) -> Role:
    values, prompt = split_front_matter(data, origin)
    if not (values or prompt):
        raise Refused("bad_config", f"{origin} is empty.", "Write the role's prompt in it.")
    if len(prompt.encode()) > _PROMPT_BYTES_MAX:
        raise Refused("too_large", f"The prompt in {origin} is over 64 KB.", "Move some of it into a skill.")
    model = values.get("model", "").strip("'\"")
    if model and not _MODEL.fullmatch(model):
        raise Refused(
            "bad_config", f"{quote_input(model)} in {origin} cannot be a model.", "Give a model's id, or inherit."
        )

    def words(key: str) -> tuple[str, ...]:
        return tuple(_WORD.findall(values.get(key, "")))

    every_tool = values.get("tools", "").lower() in ("", "null", "~", "all", "all tools") or "*" in words("tools")
    return Role(
        name,
        origin,
        prompt,
        model=None if model.lower() in ("", "inherit", "null") else model,
        tools=None if every_tool else words("tools"),
        disallowed=words("disallowedTools") + words("disallowed-tools"),
        skills=words("skills"),
        unused=tuple(key for key in _UNUSED_KEYS if key in values),
    )
