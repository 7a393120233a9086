"""Clears a machine's home of old logs, and of worktrees that nobody uses and that hold nothing of their own."""

import asyncio
import logging
import time

from nightcrew._host.home import Home
from nightcrew._host.logs import RETENTION_S, TIDY_EVERY_S, tidy_logs

_log = logging.getLogger(__name__)


def tidy(home: Home) -> None:
    """The imports are lazy, since most machines have no such folders and the adapter should stay small."""
    tidy_logs(home)
    for folder in home.root.glob("worktrees/*/*/"):
        from nightcrew_agents._worktrees.worktree import remove_if_saved

        remove_if_saved(folder)
    for folder in home.temporary_folders.glob("*/"):  # Each run removes its own, unless its worker is killed.
        from nightcrew_agents._execution.folders import remove_tree

        if time.time() - folder.stat().st_mtime > RETENTION_S:
            remove_tree(folder)
    if (home.root / "spares").exists():
        from nightcrew_agents._worktrees.spares import tidy_spares

        tidy_spares(home)
    if (home.root / "by-products").exists():
        from nightcrew_agents._worktrees.by_products import clear_old_by_products

        clear_old_by_products(home)
    for folder in home.root.glob("teammates/*/*/*/"):
        from nightcrew_agents._worktrees.teammate import remove_if_abandoned

        remove_if_abandoned(home, folder, RETENTION_S)


async def keep_tidy(home: Home) -> None:
    while True:
        try:
            await asyncio.to_thread(tidy, home)
        except OSError as error:
            _log.info("The home could not be tidied: %s", error)
        await asyncio.sleep(TIDY_EVERY_S)
