"""Parse, run, and report a failure in the form that was asked for."""

import os
import signal
from itertools import takewhile

import typer

from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._cli.parser import root
from nightcrew_agents._terminal.output import Output

DONE, REFUSED, BAD_USAGE, UNREACHABLE = range(4)
_PROGRAM = "nightcrew"


def dispatch(args: list[str]) -> int:
    if "_NIGHTCREW_COMPLETE" in os.environ:
        root().main(args, _PROGRAM)  # Answers the shell, and exits.
    # A guess at --json, for reporting a failure that comes before the arguments have been parsed.
    out = Output(as_json="--json" in takewhile(lambda word: word != "--", args))
    try:
        if not args:
            from nightcrew_agents._cli.reports.standing import show_standing

            show_standing(Invocation(out, team=None, acting_as=None, request_id=None))
            return DONE
        command = root()
        with command.make_context(_PROGRAM, list(args), obj=out) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        return _report_usage(out, error)
    except Refused as refusal:
        out.fail(refusal.code, refusal.message, refusal.hint, refusal.details)
        return BAD_USAGE if refusal.code == "bad_usage" else REFUSED
    except Unreachable as outage:
        return _report_outage(out, outage)
    except (KeyboardInterrupt, typer.Abort):
        out.fail("interrupted", "Interrupted.", "If that was a write, `nightcrew log` shows whether it happened.")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        hint = "Check permissions and free space. NIGHTCREW_HOME chooses where nightcrew keeps its files."
        out.fail("os_error", f"{place}{error.strerror or error}.", hint)
        return REFUSED
    except Exception as error:
        out.fail("internal", f"nightcrew has a fault: {error!r}.", "Please report it, with the traceback on stderr.")
        raise
    return DONE


def _report_usage(out: Output, error: typer.TyperException) -> int:
    context = getattr(error, "ctx", None)
    message = error.format_message()
    hint = f"See `{context.command_path if context else _PROGRAM} --help`."
    if context and isinstance(context.command, typer.core.TyperGroup):
        if message == "Missing command." and not out.as_json:
            context.get_help()  # Typer prints the help as it makes it.
            return BAD_USAGE
        if hasattr(error, "option_name"):
            hint = f"Options go after the command, as in `nightcrew task list --json`. {hint}"
    elif message.startswith("No such option"):
        hint = f"{hint} Text that starts with a dash goes after `--`."
    out.fail("bad_usage", message, hint)
    return BAD_USAGE


def _report_outage(out: Output, outage: Unreachable) -> int:
    if not (outage.request_id and out.repeatable):
        aside = None
    elif outage.may_have_happened:
        option = f"--request-id {outage.request_id}"
        aside = f"It may have happened. Repeat the command with {option} and it happens only once."
    else:
        aside = "Nothing was changed, so the command can be repeated as it is."
    details = {"request_id": outage.request_id, "may_have_happened": outage.may_have_happened}
    out.fail(outage.code, outage.message, outage.hint, details, aside=aside)
    return UNREACHABLE
