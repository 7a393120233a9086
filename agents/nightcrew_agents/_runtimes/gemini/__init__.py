"""Gemini CLI."""

from nightcrew_agents._runtimes.declaration import Runtime, SettingsFolder

RUNTIME = Runtime(
    name="gemini",
    title="Gemini CLI",
    runner="gemini.runner:GeminiRunner",
    session_driver="gemini.sessions:GeminiSessions",
    installer="gemini.installer:GeminiInstaller",
    interactive_start="gemini.interactive:GeminiInteractiveStart",
    conversation_reader="gemini.conversation:GeminiConversation",
    edit_event="BeforeTool",
    edit_tools=("write_file", "replace"),
    path_variables=("GEMINI_CLI_HOME", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"),
    session_variables=("GEMINI_CLI",),
    unwanted_variables=(
        "GEMINI_(SESSION_ID|PROJECT_DIR|CWD|PLANS_DIR)",
        r"GEMINI_CLI_(IN_SHELL|NESTED_SESSION|IDE_\w+|TRUST_WORKSPACE|TRUSTED_FOLDERS_PATH)",
    ),
    model_pattern="gemini-|(pro|flash|flash-lite)$",
    # Gemini takes rules only from a file, in place of the person's own, so an interactive session is given none.
    unenforced_tools=lambda role, interactive: role.withheld_tools if interactive else [],
    settings_folders=(SettingsFolder(".gemini"),),
    instruction_files=("GEMINI.md",),
    waiter_help="Let mail wake Gemini, by an experimental feature of its own.",
)
