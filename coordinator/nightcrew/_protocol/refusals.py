"""How nightcrew says no: a stable code, the facts, and the next thing to do."""

from typing import Any


class Refused(Exception):
    """The request was understood and not carried out. Nothing was changed."""

    def __init__(self, code: str, message: str, hint: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details


class Unreachable(Exception):
    """The hub gave no answer. Sending the write again with `request_id` makes it take effect once."""

    code = "hub_unreachable"

    def __init__(
        self, message: str, hint: str, *, request_id: str | None = None, may_have_happened: bool = False
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.request_id = request_id
        self.may_have_happened = may_have_happened
