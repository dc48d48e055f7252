"""One field of a proto as Python source: its type, its default and its limit. generate_schema.py puts them together."""

import json
from typing import Any

from trainplan._options import default_of, is_always_set, is_partial, max_characters, max_items, range_of
from trainplan._schema import Descriptor, Field, enum_values, is_map, is_repeated, is_struct, request_messages

# No request holds these, but an operator's --catalog file does.
READ_FROM_CATALOG_FILES = {"Model"}


def is_input(message: Descriptor) -> bool:
    """Whether users write the message, so that any field may be left out and every field is checked."""
    return message.full_name in request_messages() or message.name in READ_FROM_CATALOG_FILES


def nested_message(field: Field) -> Descriptor | None:
    """The message of ours that the field holds, if it holds one."""
    return None if is_struct(field) or is_map(field) else field.message_type


def annotation(field: Field) -> str:
    if is_map(field):
        key, value = field.message_type.fields
        return f"dict[{_item_type(key)}, {_item_type(value)}]"
    if is_repeated(field):
        container = "Sequence" if is_input(field.containing_type) else "list"
        return f"{container}[{_item_type(field)}]"
    if initial_value(field) == "None":
        return f"{_item_type(field)} | None"
    return _item_type(field)


def initial_value(field: Field) -> str | None:
    """What the field holds when it is not given. None if it must be given."""
    default = default_of(field)
    if default and not default.is_conditional:
        if field.message_type:
            return f"field(default_factory={_item_type(field)})"
        return _checked_default(field, default.value)
    if is_input(field.containing_type):
        return _unset_input(field)
    return _unset_output(field)


def conditional_default(field: Field) -> str | None:
    """The class's constant for a default that the code must apply itself, where it holds."""
    default = default_of(field)
    if default is None or not default.is_conditional:
        return None
    kind = f"tuple[{_item_type(field)}, ...]" if is_repeated(field) else _item_type(field)
    return f"DEFAULT_{field.name.upper()}: ClassVar[{kind}] = {_checked_default(field, default.value)}"


def limit(field: Field) -> str | None:
    """The field's entry in its class's LIMITS."""
    each = _item_limit(field)
    if not is_repeated(field):
        return each
    if each is None:
        return f"Items(max_items={max_items(field):_})"
    return f"Items(max_items={max_items(field):_}, each={each})"


def _item_type(field: Field) -> str:
    if is_struct(field):
        return "dict[str, Any]"
    if is_partial(field):
        return "Given"
    if named := field.message_type or field.enum_type:
        return str(named.name)
    scalars = {
        field.TYPE_BOOL: "bool",
        field.TYPE_STRING: "str",
        field.TYPE_DOUBLE: "float",
        field.TYPE_INT32: "int",
        field.TYPE_INT64: "int",
    }
    return scalars[field.type]


def _unset_input(field: Field) -> str:
    if is_map(field):
        raise SystemExit(f"{field.full_name} is a map, and limits.py has no check for a map in a request")
    if is_partial(field):
        return "field(default_factory=dict)"
    if is_repeated(field):
        return "()"
    if field.has_presence:
        return "None"
    return _source(field.default_value)


def _unset_output(field: Field) -> str | None:
    if field.name == "estimator_version":
        return "ESTIMATOR_VERSION"
    if is_map(field):
        return "field(default_factory=dict)"
    if is_repeated(field):
        return "field(default_factory=list)"
    if field.has_presence and not is_always_set(field):
        return "None"
    return None


def _item_limit(field: Field) -> str | None:
    if message := nested_message(field):
        return f"Nested({message.name})"
    if field.type == field.TYPE_STRING:
        return f"Text(max_characters={max_characters(field):_})"
    if span := range_of(field):
        exclusion = ", excludes_minimum=True" if span.excludes_minimum else ""
        return f"Range({span.minimum:_}, {span.maximum:_}{exclusion})"
    if _item_type(field) in ("int", "float") and field.containing_type.full_name in request_messages():
        raise SystemExit(f"{field.full_name} is a number in a request, so it needs a minimum and a maximum")
    return None


def _checked_default(field: Field, value: Any) -> str:
    for item in value if is_repeated(field) else [value]:
        if not _is_allowed(field, item):
            raise SystemExit(f"{field.full_name} has the default {item!r}, which a request could not give")
    return _source(value)


def _is_allowed(field: Field, value: Any) -> bool:
    if field.enum_type:
        return value in enum_values(field.enum_type)
    if type(value).__name__ != _item_type(field):
        return False
    span = range_of(field)
    if span is None:
        return True
    if value == span.minimum:
        return not span.excludes_minimum
    return bool(span.minimum < value <= span.maximum)


def _source(value: Any) -> str:
    if isinstance(value, list):
        return f"({', '.join(_source(item) for item in value)},)"
    return json.dumps(value) if isinstance(value, str) else repr(value)
