"""A team's log as a git repository of Markdown and JSON Lines. It is made from the events alone."""
