"""A message as JSON: snake_case names, canonical enum names, zero and false printed, and int64 as numbers."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct, Value

from trainplan._schema import Descriptor, Field, is_map, is_repeated, is_struct, request_messages


def to_dict(message: Message) -> dict[str, Any]:
    """What the gateway would answer. Unset optional fields are left out."""
    found = {}
    for name, has_presence, keeps_empty, convert in _printers(message.DESCRIPTOR):
        if not has_presence or message.HasField(name):
            value = getattr(message, name)
            if keeps_empty or value:
                found[name] = convert(value) if convert else value
    return found


def struct_to_dict(struct: Struct) -> dict[str, Any]:
    """Whole doubles become integers."""
    fields = struct.fields
    return {key: _value(fields[key]) for key in fields}


def _value(value: Value) -> Any:
    kind = value.WhichOneof("kind")
    if kind == "number_value":
        number = value.number_value
        return int(number) if number.is_integer() else number
    if kind == "struct_value":
        return struct_to_dict(value.struct_value)
    if kind == "list_value":
        return [_value(each) for each in value.list_value.values]
    if kind is None or kind == "null_value":
        return None
    return getattr(value, kind)


class _Printer(NamedTuple):
    """How one field is printed."""

    name: str
    has_presence: bool
    keeps_empty: bool
    convert: Callable[[Any], Any] | None  # None leaves the value as it is


@cache
def _printers(message: Descriptor) -> list[_Printer]:
    # In a message that can be sent back, an empty list is unset, so merging it into a request erases nothing.
    sendable = message.full_name in request_messages()
    return [
        _Printer(
            name=field.name,
            has_presence=field.has_presence,
            keeps_empty=not (sendable and is_repeated(field)),
            convert=_converter(field),
        )
        for field in message.fields
    ]


def _converter(field: Field) -> Callable[[Any], Any] | None:
    if is_map(field):
        item = _single(field.message_type.fields_by_name["value"]) or (lambda value: value)
        return lambda entries: {key: item(entries[key]) for key in sorted(entries)}
    single = _single(field)
    if is_repeated(field):
        return (lambda values: list(map(single, values))) if single else list
    return single


def _single(field: Field) -> Callable[[Any], Any] | None:
    if field.enum_type:  # a newer server's value stays a number
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    if is_struct(field):
        return struct_to_dict
    return to_dict if field.message_type else None
