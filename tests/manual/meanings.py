"""Reading what the code says that a field or a constant means.

A meaning is a string on the line after the definition, which PEP 257 calls an attribute docstring. Python compiles
such a string away, so it costs a command nothing at start-up, and it is in no schema that a model is sent.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise


class Undescribed(Exception):
    """Something that belongs on a generated page has no description."""


def described(text, what):
    if not (text and text.strip()):
        raise Undescribed(f"{what} has no description. CONTRIBUTING.md says where to write it, under 'The manual'.")
    return text


def documented_assignments(body):
    """The name, the value's node and the docstring of each assignment in a class or module that has a docstring."""
    for statement, following in pairwise(body):
        match statement, following:
            case (
                ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]),
                ast.Expr(value=ast.Constant(value=str(docstring))),
            ):
                yield name, statement.value, docstring


@cache
def _meanings_in(cls):
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    return {name: docstring for name, _, docstring in documented_assignments(definition.body)}


def meaning(field, *classes):
    """The field's docstring, from the first of the classes that gives it one."""
    found = (_meanings_in(cls).get(field) for cls in classes)
    return described(next(filter(None, found), None), f"{classes[0].__name__}.{field}")
