"""A JSON schema's type, and a field's default, in words."""

import json

from msgspec import NODEFAULT, UNSET

from tests.manual.markdown import alternatives, code


def type_in_words(schema):
    if "anyOf" in schema:
        return alternatives([type_in_words(choice) for choice in schema["anyOf"] if choice.get("type") != "null"])
    if "enum" in schema:
        return alternatives([code(json.dumps(value)) for value in sorted(filter(None, schema["enum"]))])
    if schema["type"] == "array":
        return f"list of {schema['items']['type']}s"
    if "maximum" in schema:
        return f"{schema['type']} from {schema['minimum']} to {schema['maximum']}"
    if "minimum" in schema:
        return f"{schema['type']}, {schema['minimum']} or more"
    return schema["type"]


def default_in_words(field):
    """`field` is one of `msgspec.structs.fields`."""
    if field.required:
        return "required"
    value = field.default if field.default_factory is NODEFAULT else field.default_factory()
    return "" if value in (None, UNSET, "") else code(json.dumps(value))
