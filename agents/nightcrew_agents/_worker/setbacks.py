"""What a worker does when something other than the task stops it: how long it rests, and when a person is told.

The claim has already been given back with no attempt spent, so any other worker may take the task meanwhile.
"""

import time
from collections import Counter

from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import roughly
from nightcrew._protocol.workers.troubles import TroubleKey, TroubleKind
from nightcrew_agents._runtimes.unattended.runner import Outcome
from nightcrew_agents._text.safe import cut_middle
from nightcrew_agents._worker.client import WorkerClient
from nightcrew_agents._worker.options import Options
from nightcrew_agents._worker.preflight import after_logging_in

# The first pause and the longest, by kind of setback. Each pause in a row is twice as long as the one before.
_PAUSES_S = {
    "limited": (60.0, 1800.0),
    "needs_person": (60.0, 1800.0),
    "fault": (5.0, 1800.0),
    "unready": (5.0, 1800.0),
}
_WHY_RESTING = {
    "limited": "it is at its usage limit",
    "needs_person": "its login or its account needs a person",
    "fault": "git, the disk or set-up has failed",
    "unready": "a check before its first claim has failed",
    "outage": "its vendor has an outage",
}
_OUTAGE_PAUSE_S_MIN, _OUTAGE_PAUSE_S_MAX = 1.0, 600.0  # The first pause after an outage is --backoff.
# Most outages pass unnoticed. A person is told after this many runs in a row, or after this long.
_OUTAGES_TO_TELL, _OUTAGE_S_TO_TELL = 5, 600.0
_OUTAGE_S_TO_END_A_DRAIN = 3600.0
_CAUSE_CHARS = 600
# A run whose model was still answering after this long got somewhere. One answer before each error does not show that.
_PROGRESS_S = 120.0


class Setbacks:
    def __init__(self, client: WorkerClient, options: Options) -> None:
        self._client, self._options = client, options
        self.resting_until = 0.0
        self._in_a_row: Counter[str] = Counter()  # by kind, since the last run or task that went through
        self._outage_began = 0.0
        self._cli = f"{options.runtime} on {client.host}"
        self._login_key = TroubleKey(TroubleKind.LOGIN, client.host, options.runtime)
        # These two keys name the model: a worker with another model may be doing well, and must not clear them.
        model = f":{options.choices.model}" if options.choices.model else ""
        self._account_key = TroubleKey(TroubleKind.LOGIN, client.host, options.runtime, f"account{model}")
        self._outage_key = TroubleKey(TroubleKind.FAULT, client.host, options.runtime, f"outage{model}")

    async def after_run(self, run: Outcome, task_id: str) -> None:
        """Raises `Refused` if the worker should stop."""
        if run.worked_s >= _PROGRESS_S:
            await self._clear_model_setbacks()
        match run.kind:
            case "bad_login":
                await self._after_a_refused_login(run)
            case "limited":
                self._rest("limited", until=run.resets_at)
                self._client.set_activity("limited", until=self.resting_until)
            case "needs_person":
                await self._wait_for_a_person(run)
            case "outage":
                await self._wait_out_an_outage(run, task_id)
            case "finished" | "failed" if run.answered:
                await self._clear_model_setbacks()

    async def after_fault(self, repository_id: str, fault: Refused) -> None:
        """For a fault of git or the machine, which the next task would meet too."""
        client = self._client
        text = f"{client.name} cannot work on {client.host}: {fault.message}"
        await client.report(self._fault_key(repository_id), text, fault.hint)
        self._rest("fault")

    def after_a_failed_start(self, refusal: Refused) -> None:
        """For a service, whose check has already told the brief."""
        self._client.log(f"{refusal.message}\n{refusal.hint}")
        self._rest("unready")

    async def after_completing(self, repository_id: str) -> None:
        del self._in_a_row["fault"]
        await self._client.clear(self._fault_key(repository_id))

    def end_the_rest(self) -> None:
        self.resting_until = 0.0
        self._client.update_duty(resting="")

    def _fault_key(self, repository_id: str) -> TroubleKey:
        return TroubleKey(TroubleKind.FAULT, self._client.host, repository_id)

    async def _clear_model_setbacks(self) -> None:
        for kind in ("limited", "needs_person", "outage"):
            del self._in_a_row[kind]
        for key in (self._login_key, self._account_key, self._outage_key):
            await self._client.clear(key)

    async def _after_a_refused_login(self, run: Outcome) -> None:
        text = f"{self._cli} was refused: {run.text}"
        hint = f"Log {self._options.runtime} in there{after_logging_in(self._client.home, self._options)}"
        await self._client.report(self._login_key, text, hint, quietly=not self._options.is_service)
        if not self._options.is_service:
            raise Refused("bad_login", text, hint)
        self._rest("needs_person")

    async def _wait_for_a_person(self, run: Outcome) -> None:
        """The hub keeps one trouble for a key, so the person is notified once however often this is reported."""
        text = f"{self._cli} cannot work until a person acts: {cut_middle(run.text, _CAUSE_CHARS)}"
        mend = f"Run {self._options.runtime} there by hand, and mend its account, its login or --model."
        if self._options.drain:
            hint = f"{mend} Then start the worker again."
            await self._client.report(self._account_key, text, hint, quietly=True)
            raise Refused("needs_person", text, hint)
        hint = f"{mend} The worker tries again within 30 minutes, or at once if you restart it."
        await self._client.report(self._account_key, text, hint, quietly=self._in_a_row["needs_person"] > 0)
        self._rest("needs_person")

    async def _wait_out_an_outage(self, run: Outcome, task_id: str) -> None:
        if not self._in_a_row["outage"]:
            self._outage_began = time.time() - (run.duration_s - run.worked_s)
        runs = self._in_a_row["outage"] + 1
        lasted_s = time.time() - self._outage_began
        cause = cut_middle(run.text, _CAUSE_CHARS)
        text = f"{self._cli} has got nowhere for {roughly(lasted_s * 1000)}, last on {task_id}: {cause}"
        hint = f"No attempt is spent. Check the vendor's status, the network and `nightcrew task log {task_id}`."
        if runs >= _OUTAGES_TO_TELL or lasted_s >= _OUTAGE_S_TO_TELL:
            await self._client.report(self._outage_key, text, hint, quietly=runs > _OUTAGES_TO_TELL)
        if self._options.drain and lasted_s >= _OUTAGE_S_TO_END_A_DRAIN:
            raise Refused("outage", text, hint)
        self._rest("outage")

    def _rest(self, kind: str, *, until: float | None = None) -> None:
        if kind == "outage":
            first_s, longest_s = max(self._options.backoff_s, _OUTAGE_PAUSE_S_MIN), _OUTAGE_PAUSE_S_MAX
        else:
            first_s, longest_s = _PAUSES_S[kind]
        pause_s = min(first_s * 2 ** min(self._in_a_row[kind], 10), longest_s)
        self._in_a_row[kind] += 1
        if until is None or until <= time.time():
            until = time.time() + pause_s
        self.resting_until = max(self.resting_until, until)
        self._client.set_activity("idle")
        self._client.update_duty(resting=_WHY_RESTING[kind])
        self._client.log(f"Resting for {roughly((self.resting_until - time.time()) * 1000)}.")
