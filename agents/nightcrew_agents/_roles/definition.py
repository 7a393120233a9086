"""Reading a role's Markdown file.

Claude Code accepts front matter that is not YAML (a description with colons in it, say), and many published roles
rely on that. So only the few keys that matter are read, each as a list of words.
"""

import re
from typing import NamedTuple

from nightcrew._protocol.names import shown
from nightcrew._protocol.refusals import Refused

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?![\w-]+[ \t]*:).*)*)", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_WORD = re.compile(r"\*|\w[\w.:*-]*(?:\([^)]*\))?")
_MODEL = re.compile(r"\w[\w.:@/\[\]-]*", re.ASCII)
_NOT_USED = ("permissionMode", "maxTurns", "mcpServers", "hooks", "memory", "effort")
_BYTES_MAX = 64_000  # A teammate's first prompt is one argument, which Linux limits to 128 KB.


class Role(NamedTuple):
    name: str
    origin: str  # where its file is, for a person to read
    prompt: str
    model: str | None = None
    tools: tuple[str, ...] | None = None  # None is all of them
    disallowed: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # its settings that only Claude Code's own subagents have

    def allows(self, tool: str) -> bool:
        """`tool` is Claude Code's name. A pattern, as in Bash(git:*), counts as its whole tool when it allows."""
        listed = self.tools is None or any(entry.partition("(")[0] == tool for entry in self.tools)
        return listed and tool not in self.disallowed

    @property
    def edits(self) -> bool:
        return self.allows("Edit") or self.allows("Write")

    @property
    def patterns(self) -> list[str]:
        return [entry for entry in (*(self.tools or ()), *self.disallowed) if "(" in entry]


def split(data: bytes, origin: str) -> tuple[dict[str, str], str]:
    """The front matter's values, as written, and the text after it. Skills have the same form."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused("bad_config", f"{origin} is not UTF-8 text.", "Save it as UTF-8.")
    text = re.sub(r"\r\n?", "\n", text)
    if found := _FRONT_MATTER.match(text):
        entries = [(key, _COMMENT.sub("", value).strip()) for key, value in _ENTRY.findall(found[1])]
        return dict(entries), text[found.end() :].strip()
    if re.match(r"\s*---[ \t]*\n", text):
        raise Refused("bad_config", f"The front matter of {origin} never ends.", "Put a line with --- after it.")
    return {}, text.strip()


def parse_role(name: str, data: bytes, origin: str) -> Role:
    values, prompt = split(data, origin)
    if not (values or prompt):
        raise Refused("bad_config", f"{origin} is empty.", "Write the role's prompt in it.")
    if len(prompt.encode()) > _BYTES_MAX:
        raise Refused("too_large", f"The prompt in {origin} is over 64 KB.", "Move some of it into a skill.")
    model = values.get("model", "").strip("'\"")
    if model and not _MODEL.fullmatch(model):
        raise Refused("bad_config", f"{shown(model)} in {origin} cannot be a model.", "Give a model's id, or inherit.")

    def words(key: str) -> tuple[str, ...]:
        return tuple(_WORD.findall(values.get(key, "")))

    every_tool = values.get("tools", "").lower() in ("", "null", "~", "all", "all tools") or "*" in words("tools")
    return Role(
        name,
        origin,
        prompt,
        model if model and model.lower() not in ("inherit", "null") else None,
        None if every_tool else words("tools"),
        words("disallowedTools") + words("disallowed-tools"),
        words("skills"),
        tuple(key for key in _NOT_USED if key in values),
    )
