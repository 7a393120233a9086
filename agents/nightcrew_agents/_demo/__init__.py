"""`nightcrew demo`: scripted agents do a night's work on a real hub."""

from nightcrew_agents._demo.night import run_demo

__all__ = ["run_demo"]
