"""Any agent that speaks the Agent Client Protocol. One with a file in `agents` also has a runtime name of its own."""

from nightcrew_agents._runtimes.declaration import Runtime, SettingsFolder

RUNTIME = Runtime(
    name="acp",
    title="any agent of the Agent Client Protocol",
    runner="acp.runner:AcpRunner",
    session_driver="acp.hooks:AcpSessions",
    settings_folders=(SettingsFolder(".opencode"), SettingsFolder(".qwen")),
)
