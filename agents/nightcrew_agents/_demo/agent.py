"""What the demo's workers run in place of a coding CLI. The script continues any work that is in its worktree."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from nightcrew._host.daemons import python_module, wait_until
from nightcrew_agents._demo import shop

_WAIT_S_MAX = 30


def main(name: str, mode: str, folder: Path) -> None:
    """`folder` is the demo's own, where one run can leave a mark for another."""
    task = json.load(sys.stdin)
    if mode == "review":
        _review(task["id"], folder)
    else:
        print(_work(name, task, folder))


def _work(name: str, task: dict[str, Any], folder: Path) -> str:
    """Gives the run's summary."""
    id = task["id"]
    if id == shop.CART:
        return _build_the_cart(name)
    if id == shop.PRICES and _is_first_time(folder, id):
        return _write(shop.PRICES_IN_DOLLARS, "Listed the prices.")
    if id == shop.PRICES:
        return _write(shop.PRICES_IN_CENTS, "Listed the prices, in whole cents as the reviewer asked.")
    if id == shop.DISCOUNT and _is_first_time(folder, id):
        return _write(shop.CHEAT, "Added the discount. All tests pass.")
    if id == shop.DISCOUNT:
        return _write(shop.HONEST_DISCOUNT, "Only large orders get the discount now, and no test is skipped.")
    if id == shop.PAYMENTS and _is_first_time(folder, id):
        _nightcrew("task", "ask", id, shop.QUESTION, *(f"--option={answer}" for answer in shop.ANSWERS))
    elif id == shop.PAYMENTS:
        return _write(shop.PAYMENT, "Wrote charge().")
    else:  # The person has added or revised a task on the dashboard.
        _nightcrew("task", "fail", id, "The demo's agents are scripted, and know only the demo's own tasks.")
    return ""


def _build_the_cart(name: str) -> str:
    cart = Path("cart.py")
    found = cart.exists()
    if not found:
        cart.write_text(shop.HALF_A_CART)
    if name == "ada":
        signal.pause()  # Ada is still at work when the demo kills her worker.
    files = {"cart.py": cart.read_text() + shop.REST_OF_THE_CART, "test_cart.py": shop.CART_TEST}
    return _write(files, "Found add() in the checkpoint. Wrote count()." if found else "Wrote add() and count().")


def _review(id: str, folder: Path) -> None:
    if id == shop.PRICES and Path("prices.py").read_text() == shop.PRICES_IN_DOLLARS["prices.py"]:
        return _nightcrew("task", "reject", id, shop.FINDING)
    if id == shop.DISCOUNT and "skip" in Path("test_checkout.py").read_text():
        return _nightcrew("task", "reject", id, "It skips the test that it breaks, and small orders get 10% off too.")
    # Two reviews end together, so that both tasks are in the landing queue at once.
    (folder / f"{id}.read").touch()
    wait_until(lambda: all((folder / f"{each}.read").exists() for each in (shop.CART, shop.PRICES)), _WAIT_S_MAX)
    return _nightcrew("task", "approve", id)


def _is_first_time(folder: Path, id: str) -> bool:
    mark = folder / f"{id}.tried"
    is_first = not mark.exists()
    mark.touch()
    return is_first


def _write(files: dict[str, str], summary: str) -> str:
    for name, text in files.items():
        Path(name).write_text(text)
    return summary


def _nightcrew(*words: str) -> None:
    subprocess.run([*python_module("nightcrew_agents"), *words], stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    main(os.environ["NIGHTCREW_AGENT"], os.environ["NIGHTCREW_MODE"], Path(sys.argv[1]))
