"""Claude Code."""

from nightcrew_agents._runtimes.declaration import Runtime, SettingsFolder

SETTINGS_FOLDER = SettingsFolder(".claude", "CLAUDE_CONFIG_DIR", plugins="plugins/cache/*/{plugin}/*/")

SOCKET_VARIABLE = "CLAUDE_CODE_MESSAGING_SOCKET"
TOKEN_VARIABLE = "CLAUDE_CODE_MESSAGING_TOKEN"
ENTRYPOINT_VARIABLE = "CLAUDE_CODE_ENTRYPOINT"
TASK_LIST_VARIABLE = "CLAUDE_CODE_TASK_LIST_ID"

RUNTIME = Runtime(
    name="claude",
    title="Claude Code",
    runner="claude.runner:ClaudeRunner",
    session_driver="claude.sessions:ClaudeSessions",
    installer="claude.installer:ClaudeInstaller",
    interactive_start="claude.interactive:ClaudeInteractiveStart",
    conversation_reader="claude.conversation:ClaudeConversation",
    task_list_reader="claude.task_list:ClaudeTaskList",
    edit_event="PreToolUse",
    edit_tools=("Edit", "MultiEdit", "Write", "NotebookEdit"),
    path_variables=(SETTINGS_FOLDER.variable, "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
    session_variables=("CLAUDE_PID", "CLAUDE_CODE_SESSION_ID"),
    hook_variables=(SOCKET_VARIABLE, TOKEN_VARIABLE, ENTRYPOINT_VARIABLE, TASK_LIST_VARIABLE),
    unwanted_variables=(
        "CLAUDECODE",
        "CLAUDE_(PROJECT_DIR|ENV_FILE)",
        r"CLAUDE_CODE_(ENTRYPOINT|CHILD_SESSION|MESSAGING_\w+|SSE_PORT|SIMPLE|SAFE_MODE)",
    ),
    model_pattern=r"(opus|opusplan|sonnet|haiku)(\[\w+\])?$|claude-",
    unenforced_tools=lambda role, interactive: [],
    settings_folders=(SETTINGS_FOLDER,),
    instruction_files=("CLAUDE.md", ".claude/CLAUDE.md"),
)
