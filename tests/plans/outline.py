"""What a plan format's reader gives, in a few lines that a test can state."""

from pathlib import Path

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.registry import read

SAMPLES = Path(__file__).parent / "samples"


def line(item):
    parts = [f"{item.id} {item.title}"]
    is_open = item.state == "open"
    if not is_open:
        parts.append(item.state)
    if item.hold and is_open:
        parts.append("held")
    if item.container:
        parts.append("group")
    if item.parent:
        parts.append(f"in {item.parent}")
    if item.after:
        parts.append(f"after {' '.join(item.after)}")
    if item.follows and is_open:
        parts.append(f"follows {' '.join(item.follows)}")
    if item.files:
        parts.append(f"files {' '.join(item.files)}")
    return " | ".join(parts)


def outline(path):
    """A line for each item, then `!` for each warning and `?` for each doubt; or the refusal."""
    try:
        listings = read(path, path.name)
    except Refused as refusal:
        return [f"{refusal.code}: {refusal.message}"]
    items = [line(item) for listing in listings for item in listing.items]
    warnings = [f"! {warning}" for listing in listings for warning in listing.warnings]
    return items + warnings + [f"? {doubt}" for listing in listings for doubt in listing.doubts]
