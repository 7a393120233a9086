"""Which command sends a task round again depends on its status. This names it, for whoever has chosen another."""


def command_that_fits(id: str, status: str, *, has_landed: bool) -> str:
    if status in ("failed", "cancelled"):
        return f"`task retry {id}` puts a failed or cancelled task back on the board."
    if status == "in_progress":
        return f"`task release {id} --force` takes it from its holder, and puts it back on the board."
    if status == "pending":
        return "It is on the board already, and `nightcrew tonight` says who will take it."
    if has_landed:
        return f"`task revise {id} TEXT` adds to its work. `task reopen {id} REASON` reverts it and has it done again."
    return f"`task reopen {id} REASON` has a completed task done again."
