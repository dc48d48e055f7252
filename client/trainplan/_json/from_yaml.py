"""Sets up PyYAML's safe loader to give what `parse_json` gives for the same request."""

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
        mark = getattr(error, "problem_mark", None)
        detail = f"see line {mark.line + 1}" if mark else "it has a control character, or a value that suits no type"
        raise refusal("MALFORMED", path, f"is neither JSON nor YAML: {detail}") from None
