"""The formats of issue trackers, and of tools that keep a state for each task."""

from nightcrew_agents._plans.formats.trackers import backlog, exports, gsd, ralph

FORMATS = (gsd.FORMAT, backlog.FORMAT, ralph.FORMAT, exports.FORMAT)
