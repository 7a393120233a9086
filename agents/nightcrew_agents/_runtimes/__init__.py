"""All that is particular to one vendor. Every command imports this file, so the vendors' own are loaded on demand."""

# A shell that has one of these belongs to an agent, and never acts as the person.
SESSION_VARIABLES = ("CLAUDE_PID", "CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_CLI")

# All that a wake-up ever says. Some CLIs pass it on as the user's own prompt, so no teammate's word is in it.
WAKE_LINE = "nightcrew: you have new mail. If it is not shown here, call the inbox tool."
