"""Sets up PyYAML's safe loader to give what `parse_json` gives for the same request."""

import textwrap
from decimal import Decimal
from typing import Any

import yaml

from trainplan._errors import refusal
from trainplan._json.read import unique_keys

# Beside its own errors, PyYAML lets out those of Python's conversions, as for `!!bool maybe` or `!!int x`.
YAML_ERRORS = yaml.YAMLError, RecursionError, ValueError, ArithmeticError, LookupError, AttributeError, TypeError


class _RequestLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML alone would keep the last of two equal keys."""
        unique_keys([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return super().construct_mapping(node, deep)


# A release written as 4.50 is not 4.5, and a date such as a price's is text in every message.
_RequestLoader.add_constructor("tag:yaml.org,2002:float", lambda _, node: Decimal(node.value.replace("_", "")))
_RequestLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: str(node.value))


def parse_yaml(text: str, path: str) -> Any:
    try:
        return yaml.load(text, _RequestLoader)
    except YAML_ERRORS as error:
        raise refusal("MALFORMED", path, f"is neither JSON nor YAML: {_describe(error, text)}") from None


def _describe(error: Exception, text: str) -> str:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        return "it has a control character, or a value that does not suit its type"
    problem = f"see line {error.problem_mark.line + 1} ({textwrap.shorten(str(error.problem), 100)})"
    if "\N{NO-BREAK SPACE}" in text:
        problem += "; the file has no-break spaces, which YAML does not take for spaces"
    return problem
