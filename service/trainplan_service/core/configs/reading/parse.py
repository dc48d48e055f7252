"""A file's text as a tree of keys, by the library that its trainer uses. Nothing is run, opened or expanded."""

import re
from collections.abc import Callable

from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.errors import RefusalError

BYTE_ORDER_MARK = "\ufeff"
JSON_OPENINGS = "{", "//", "/*"
PYTHON_CALL = re.compile(r"[^#:\"']*TrainingArguments\(")  # outside a comment, a string and a YAML value


def parse(content: str, field: str, check_interrupt: Callable[[], None] = lambda: None) -> Source:
    """`field` names the text in refusals. `check_interrupt` stops a long parse by raising.

    Each language's module is imported on first use, so that a command that checks no config does not wait for them.
    """
    check_interrupt()
    text = content.removeprefix(BYTE_ORDER_MARK)
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if lines and lines[0].startswith(JSON_OPENINGS):
        from trainplan_service.core.configs.reading.syntax.from_json import parse_json

        source = parse_json(text, field, check_interrupt)
    elif any(map(PYTHON_CALL.match, lines)):
        from trainplan_service.core.configs.reading.syntax.from_python import parse_python

        source = parse_python(text, field, check_interrupt)
    else:
        from trainplan_service.core.configs.reading.syntax.from_yaml import parse_yaml

        source = parse_yaml(text, field, check_interrupt)
    check_interrupt()
    if not isinstance(source.tree, dict) or not source.tree:
        raise RefusalError("MALFORMED", field, "holds no keys; send the config file's text, not its path")
    return source
