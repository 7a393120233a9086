"""Where a team stands and what its person should do next, in a few lines."""

from typing import Any

from nightcrew._protocol import views
from nightcrew_agents._text.safe import counted, one_line, several
from nightcrew_agents._text.to_review import waiting_reviews

ADD_A_TASK = 'nightcrew task add "What is to be done"'
START_THE_NIGHT = "nightcrew tonight --start"

_STEPS_MAX = 3

Step = tuple[str, str]  # a command, and what it does


def with_steps(facts: list[str], steps: list[Step]) -> str:
    width = max(len(command) for command, _ in steps)
    return "\n".join([*facts, "", "Next:", *(f"  {command:{width}}  # {effect}" for command, effect in steps)])


def standing(brief: views.Brief, agents: list[views.Agent]) -> str:
    """The most pressing step is first."""
    workers = [a.name for a in agents if a.worker and a.lifecycle == "active" and a.presence != "offline"]
    running, ready, concerns = _total(brief.in_progress), _total(brief.ready), _total(brief.needs_you)
    counts = {"done": _total(brief.completed), "in progress": running, "ready": ready}
    counts |= {"blocked": _total(brief.blocked), "failed": _total(brief.failed)}
    tally = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    facts = [f"Team {brief.team.name}: {tally or 'no open tasks'}."]
    facts.append(
        f"{counted(len(workers), 'worker')} running: {several(workers)}." if workers else "No worker is running."
    )

    steps: list[Step] = []
    if concerns:
        more = f" ({concerns - 1} more)" if concerns > 1 else ""
        facts.append(f"Needs you: {one_line(brief.needs_you.items[0].text, 160)}{more}")
        steps.append(("nightcrew brief", "see what needs you, and how to answer"))
    if brief.team.paused:
        steps.append(("nightcrew team resume", "let the workers go on"))
    elif ready and not workers:
        steps.append((START_THE_NIGHT, "start a worker for each coding CLI here"))
    elif running:
        steps.append(("nightcrew status --watch", "follow the work"))
    elif ready or (counts["blocked"] and not concerns):
        steps.append(("nightcrew tonight", "see who will take what, and what is in the way"))
    reviews = waiting_reviews(brief)[:2]
    facts += [f"To review: {one_line(f'{review.text} {review.url}', 300)}" for review in reviews]
    if counts["done"] and not concerns:
        steps.append(("nightcrew brief", "read what was done"))
    if command := next((review.command for review in reviews if review.command), None):
        steps.append((command, "put the landed work up for you to merge"))
    if not (running or ready or concerns):
        steps.append((ADD_A_TASK, "or `nightcrew plan import FILE`"))
    return with_steps(facts, steps[:_STEPS_MAX])


def _total(page: views.Page[Any]) -> int:
    return len(page.items) + page.remaining
