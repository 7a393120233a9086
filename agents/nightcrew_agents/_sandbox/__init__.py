"""What a box holds when it confines a run, set-up or a gate in a worktree.

docs/reference/security.md gives the reasons.

`sandbox` puts the parts together. `_execution.box` starts the box.
"""
