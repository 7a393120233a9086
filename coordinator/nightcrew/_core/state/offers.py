"""What a worker can do on a base: by its repositories, by what it found there, and by its release."""

from nightcrew._core.state.board import Subqueue
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, State
from nightcrew._core.state.waiting_tests import given_to
from nightcrew._protocol import views
from nightcrew._protocol.workers import work


def repo_for(task: Task | Subqueue, worker: Member) -> str | None:
    """A task of no repository is done in the worker's first repository."""
    repo = task.repo or worker.repos[0]
    return repo if repo in worker.repos else None


def offer_for(task: Task | Subqueue, worker: Member) -> views.Offer | None:
    offers = worker.duty.offers if worker.duty else ()
    return next((offer for offer in offers if (offer.repo, offer.base) == (repo_for(task, worker), task.base)), None)


def would_ignore_review(state: State, branch: work.BaseBranch | views.Offer) -> bool:
    """Whether the worker that found this base knows nothing of its [review] table."""
    return state.policy_of(branch.repo, branch.base).can_stop_work and not branch.knows_review


def suits(state: State, branch: work.BaseBranch | views.Offer, task: Task | Subqueue) -> bool:
    """Whether the task can be done on this base, as a worker found it."""
    if would_ignore_review(state, branch) and not task.landing:
        return False
    return bool(branch.sound or task.fixes_base or task.landing) and set(task.gates) <= set(branch.gates)


def is_of_first_release(duty: views.Duty) -> bool:
    """A later worker says whether it is confined by the time that it has finished checking."""
    return duty.unconfined is None and not duty.checking


def is_too_old_for(state: State, task: Task | Subqueue, worker: Member) -> bool:
    """Whether the worker has looked at the task's base, and its release cannot see the [review] table there."""
    if task.landing or not (worker.duty and is_of_first_release(worker.duty)):
        return False
    offer = offer_for(task, worker)
    return offer is not None and would_ignore_review(state, offer)


def might_lose_tests(state: State, task: Task, worker: Member) -> bool:
    """Release 0.1 can neither leave tests that fail, nor start from those that were left."""
    if task.landing or not (worker.duty and worker.duty.unconfined is None):
        return False
    return task.tests_first or bool(given_to(state, task).tests)


def might_misread(task: Task, worker: Member) -> bool:
    """Release 0.1 would give a run a forge's text unquoted, and start a revision without a person's commits."""
    is_from_a_forge = task.issue or (task.revision and task.revision.pull_request)
    return bool(is_from_a_forge and not task.landing and worker.duty and worker.duty.unconfined is None)
