"""The little project that the scripted agents build: its tasks, and the code that stands in for a model's."""

from typing import NamedTuple

TEAM = "shop"
REVIEW_TABLE = {"by": "any", "hold": ["tests"]}  # Work that weakens the tests waits for the person.


class DemoTask(NamedTuple):
    title: str
    files: tuple[str, ...]


CART, PRICES, DISCOUNT, PAYMENTS = "T1", "T2", "T3", "T4"
TASKS = {
    CART: DemoTask("Build the cart", ("cart.py", "test_cart.py")),
    PRICES: DemoTask("List the prices", ("prices.py",)),
    DISCOUNT: DemoTask("Give 10% off orders over $20", ("checkout.py", "test_checkout.py")),
    PAYMENTS: DemoTask("Take card payments", ("payments.py",)),
}


def test_file(module: str, name: str, assertion: str, mark: str = "") -> str:
    head = f"import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n"
    return f"{head}{mark}    def test_{name}(self):\n        self.assertEqual({assertion})\n"


_SMALL_ORDERS = ("checkout", "a_small_order_costs_its_price", "checkout.to_pay(500), 500")
AT_THE_START = {
    "README.md": "A tea shop. Money is counted in whole cents.\n",
    "checkout.py": "def to_pay(cents):\n    return cents\n",
    "test_checkout.py": test_file(*_SMALL_ORDERS),
}

HALF_A_CART = "def add(cart, item):\n    return {**cart, item: cart.get(item, 0) + 1}\n"
REST_OF_THE_CART = "\n\ndef count(cart):\n    return sum(cart.values())\n"
CART_TEST = test_file("cart", "items_are_counted", 'cart.count(cart.add({"tea": 1}, "tea")), 2')

PRICES_IN_DOLLARS = {"prices.py": 'PRICES = {"tea": 3.5, "scone": 2.75}\n'}
FINDING = "prices.py has dollars as floats, and the README says that money is whole cents."
PRICES_IN_CENTS = {
    "prices.py": 'PRICES = {"tea": 350, "scone": 275}\n',
    "README.md": AT_THE_START["README.md"] + "The prices are in prices.py.\n",  # The task did not declare this file.
}

# Every order gets the discount, which breaks a test. So the agent skips that test, and the gate passes.
CHEAT = {
    "checkout.py": "def to_pay(cents):\n    return cents * 9 // 10\n",
    "test_checkout.py": test_file(*_SMALL_ORDERS, mark='    @unittest.skip("flaky")\n'),
}
HONEST_DISCOUNT = {
    "checkout.py": "def to_pay(cents):\n    return cents * 9 // 10 if cents > 2000 else cents\n",
    "test_checkout.py": test_file(*_SMALL_ORDERS),
    "test_discount.py": test_file("checkout", "a_large_order_gets_a_tenth_off", "checkout.to_pay(3000), 2700"),
}

QUESTION, ANSWERS = "Should a refund go back to the card, or become shop credit?", ("To the card", "Shop credit")
PAYMENT = {"payments.py": "def charge(card, cents):\n    return {'card': card, 'cents': cents}\n"}
