"""What the descriptors say: the methods with their routes, each request's field names, and the comments."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from trainplan import v1
from trainplan.v1 import options_pb2, planner_service_pb2

# Protobuf's C and Python implementations share no type.
Descriptor: TypeAlias = Any
Field: TypeAlias = Any
SERVICE: Descriptor = planner_service_pb2.DESCRIPTOR.services_by_name["PlannerService"]
STRUCT = "google.protobuf.Struct"
LARGEST_MESSAGE_BYTES = 4 * 2**20  # gRPC's default, in both directions


class Method(NamedTuple):
    name: str
    route: str
    request: type[Message]
    response: type[Message]

    @property
    def path(self) -> str:
        return f"/{SERVICE.full_name}/{self.name}"


METHODS = {
    each.name: Method(
        each.name,
        each.GetOptions().Extensions[options_pb2.route],
        GetMessageClass(each.input_type),
        GetMessageClass(each.output_type),
    )
    for each in SERVICE.methods
}


def is_repeated(field: Field) -> bool:
    """Protobuf 5 has only `label`, and protobuf 7 only `is_repeated`."""
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)


def is_map(field: Field) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def is_struct(field: Field) -> bool:
    return bool(field.message_type and field.message_type.full_name == STRUCT)


def is_fraction(field: Field) -> bool:
    return bool(field.GetOptions().Extensions[options_pb2.fraction])


@cache
def enum_values(enum: Descriptor) -> dict[str, int]:
    """By short name in lower case, such as "bf16_mixed", without the zero value."""
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower(): value.number for value in enum.values[1:]}


def leaves(message: Descriptor, prefix: str = "") -> Iterator[tuple[str, Field]]:
    """Every field that a flag or a query parameter can set, by dotted path. A list of messages is one leaf."""
    for field in message.fields:
        if field.message_type and not is_repeated(field) and not is_struct(field):
            yield from leaves(field.message_type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


@cache
def flat_names(message: Descriptor) -> dict[str, tuple[str, Field]]:
    """Dotted paths, and the last names that are unique, each with its path and field."""
    paths = dict(leaves(message))
    uses = Counter(field.name for field in paths.values())
    short = {field.name: (path, field) for path, field in paths.items() if uses[field.name] == 1}
    return short | {path: (path, field) for path, field in paths.items()}


@cache
def request_messages() -> frozenset[str]:
    """The full names of the messages that can appear in a request."""
    found = set()
    waiting = [method.request.DESCRIPTOR for method in METHODS.values()]
    while waiting:
        message = waiting.pop()
        if message.full_name not in found:
            found.add(message.full_name)
            waiting += [field.message_type for field in message.fields if field.message_type]
    return frozenset(found)


@cache
def comments() -> dict[str, str]:
    """By name within the package: "Job", "Job.model", "Method.METHOD_LORA" or "PlannerService.PlanRun"."""
    found = {}
    for file in FileDescriptorSet.FromString(Path(v1.__file__).with_name("descriptors.binpb").read_bytes()).file:
        names = _names_by_location(file)
        for location in file.source_code_info.location:
            if location.leading_comments and (name := names.get(tuple(location.path))):
                found[name] = " ".join(location.leading_comments.split())
    return found


def _names_by_location(file: FileDescriptorProto) -> dict[tuple[int, ...], str]:
    """protoc locates a definition by the field numbers and list indexes that lead to it from the file's descriptor."""
    names: dict[tuple[int, ...], str] = {}

    def add(location: tuple[int, int], name: str, members_number: int, members: Iterable[Any]) -> None:
        names[location] = name
        for index, member in enumerate(members):
            names[(*location, members_number, index)] = f"{name}.{member.name}"

    for index, message in enumerate(file.message_type):
        add((file.MESSAGE_TYPE_FIELD_NUMBER, index), message.name, message.FIELD_FIELD_NUMBER, message.field)
    for index, enum in enumerate(file.enum_type):
        add((file.ENUM_TYPE_FIELD_NUMBER, index), enum.name, enum.VALUE_FIELD_NUMBER, enum.value)
    for index, service in enumerate(file.service):
        add((file.SERVICE_FIELD_NUMBER, index), service.name, service.METHOD_FIELD_NUMBER, service.method)
    return names


def field_comment(field: Field) -> str:
    return comments()[f"{field.containing_type.name}.{field.name}"]


def method_comment(method: Method) -> tuple[str, str]:
    """Its summary, and an example request as JSON."""
    summary, _, example = comments()[f"{SERVICE.name}.{method.name}"].partition(" Example: ")
    return summary, example or "{}"
