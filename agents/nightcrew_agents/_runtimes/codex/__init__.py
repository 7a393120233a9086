"""Codex."""

from typing import TYPE_CHECKING

from nightcrew_agents._runtimes.declaration import Runtime, SettingsFolder

if TYPE_CHECKING:
    from nightcrew_agents._runtimes.role import Role

SETTINGS_FOLDER = SettingsFolder(".codex", "CODEX_HOME")


def _unenforced_tools(role: "Role", interactive: bool) -> list[str]:
    """Codex reads, searches and edits through one shell, so its sandbox is all or nothing."""
    enforced = {"WebFetch", "WebSearch"}
    if role.only_reads:
        enforced |= {"Edit", "Write"}
    return [tool for tool in role.withheld_tools if tool not in enforced]


RUNTIME = Runtime(
    name="codex",
    title="Codex",
    runner="codex.runner:CodexRunner",
    session_driver="codex.sessions:CodexSessions",
    installer="codex.installer:CodexInstaller",
    interactive_start="codex.interactive:CodexInteractiveStart",
    conversation_reader="codex.conversation:CodexConversation",
    edit_event="PreToolUse",
    edit_tools=("apply_patch",),
    path_variables=(SETTINGS_FOLDER.variable,),
    session_variables=("CODEX_SESSION_ID", "CODEX_THREAD_ID"),
    hook_variables=("CODEX_HOME", "HOME", "PATH", "TMPDIR"),
    unwanted_variables=(r"CODEX_(CI|SANDBOX\w*)",),
    model_pattern=r"gpt-|codex-|o\d(-|$)",
    unenforced_tools=_unenforced_tools,
    settings_folders=(SettingsFolder(".agents"), SETTINGS_FOLDER),
    instruction_files=("AGENTS.md",),
    hooks_need_trust=True,
)
