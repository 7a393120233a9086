"""The little project that the scripted agents build: its tasks, and the code that stands in for a model's."""

from typing import NamedTuple


class Job(NamedTuple):
    title: str
    file: str
    steps: dict[str, str]  # the name of a function, and its code
    check: str  # prints something once every step is in place
    after: tuple[str, ...] = ()


_ADD = """\
from prices import price_of


def add(cart, item):
    cart[item] = cart.get(item, 0) + 1
    return cart
"""
_TOTAL = """

def total(cart):
    return sum(price_of(item) * count for item, count in cart.items())
"""
_PRICE_OF = """\
def price_of(item):
    return {"tea": 350, "scone": 275}[item]
"""
_RECEIPT = """\
from cart import total


def receipt(cart):
    return f"{' + '.join(cart)} = ${total(cart) / 100:.2f}"
"""

JOBS = {
    "T1": Job("Build the cart", "cart.py", {"add": _ADD, "total": _TOTAL}, "total(add({}, 'tea'))"),
    "T2": Job("List the prices", "prices.py", {"price_of": _PRICE_OF}, "price_of('scone')"),
    "T3": Job("Print a receipt", "receipt.py", {"receipt": _RECEIPT}, "receipt({'tea': 1, 'scone': 1})", ("T1", "T2")),
}
LEFT_FOR_LATER = "Take card payments"
TEAM = "shop"
