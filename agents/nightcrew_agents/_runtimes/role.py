"""A role as a runtime is given it. Tools have the names that role files use, which are Claude Code's."""

from typing import NamedTuple

LIMITABLE_TOOLS = ("Read", "Glob", "Grep", "Edit", "Write", "Bash", "WebFetch", "WebSearch")


class Role(NamedTuple):
    name: str
    origin: str  # where its file is, for a person to read
    prompt: str
    model: str | None = None
    tools: tuple[str, ...] | None = None  # None stands for all tools.
    disallowed: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # the settings in its file that only Claude Code's own subagents have

    def allows(self, tool: str) -> bool:
        """A pattern in `tools`, such as Bash(git:*), allows its whole tool."""
        listed = self.tools is None or any(entry.partition("(")[0] == tool for entry in self.tools)
        return listed and tool not in self.disallowed

    @property
    def withheld_tools(self) -> list[str]:
        return [tool for tool in LIMITABLE_TOOLS if not self.allows(tool)]

    @property
    def edits(self) -> bool:
        return self.allows("Edit") or self.allows("Write")

    @property
    def only_reads(self) -> bool:
        return not (self.edits or self.allows("Bash"))

    @property
    def patterns(self) -> list[str]:
        return [entry for entry in (*(self.tools or ()), *self.disallowed) if "(" in entry]
