"""All that is particular to one vendor. Every command imports this file, so the vendors' own are loaded on demand."""

# A shell that has one of these belongs to an agent, and never acts as the person.
SESSION_VARIABLES = ("CLAUDE_PID", "CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_CLI")
