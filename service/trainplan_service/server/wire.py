"""Parses a request's bytes, once its lists have been counted.

Two bytes on the wire can be an empty message of a few hundred bytes in memory, so 4 MB could fill 500 MB. A large
request is therefore parsed level by level first, with each nested message left as bytes.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from trainplan._errors import refusal
from trainplan._json.read import LONGEST_LIST
from trainplan._schema import Descriptor, Method, is_repeated

LARGEST_SMALL_BYTES = 2**15  # too few to hold much, so they are parsed at once
MOST_PARTS = 220_000  # nested messages and items of lists; each of the 100,000 values of an hf_config can be two
MOST_BULK_PARTS = 500_000
DEEPEST = 100  # protobuf's own limit


def parse_request(method: Method, data: bytes | None, check_interrupt: Callable[[], None]) -> Message:
    try:
        if data is None:
            raise DecodeError
        if len(data) > LARGEST_SMALL_BYTES:
            count_parts(method, data, check_interrupt)
        return method.request.FromString(data)
    except DecodeError:
        raise refusal("MALFORMED", "", f"is not a {method.request.DESCRIPTOR.full_name}") from None


def count_parts(method: Method, data: bytes, check_interrupt: Callable[[], None]) -> None:
    """Refuses a request that holds too much."""
    most = MOST_BULK_PARTS if method.name == "Bulk" else MOST_PARTS
    _Census(most, check_interrupt).count(method.request.DESCRIPTOR, data)


class _Census:
    def __init__(self, most_parts: int, check_interrupt: Callable[[], None]) -> None:
        self._most_parts = most_parts
        self._parts = 0
        self._check_interrupt = check_interrupt

    def count(self, request: Descriptor, data: bytes) -> None:
        """A level is dropped once the next has been taken from it, so the bytes are held at most twice."""
        level = [(request, data, "")]
        for _ in range(DEEPEST):
            level = [child for message, content, path in level for child in self._children(message, content, path)]
        if level:
            raise DecodeError

    def _children(self, message: Descriptor, data: bytes, path: str) -> list[tuple[Descriptor, bytes, str]]:
        """Counts what one message holds, and returns the messages in it, each with its type and its field's path."""
        self._check_interrupt()
        is_free_form = message.file.package == "google.protobuf"  # a Struct, whose parts have no path of their own
        children = []
        for shallow_field, items in _shallow(message).FromString(data).ListFields():
            field = message.fields_by_number[shallow_field.number]
            name = path if is_free_form else f"{path}.{field.name}".removeprefix(".")
            if len(items) > LONGEST_LIST and not is_free_form:
                raise refusal("LIMIT_EXCEEDED", name, f"has {len(items):,} items, which is far over its limit")
            self._parts += len(items)
            if self._parts > self._most_parts:
                raise refusal("LIMIT_EXCEEDED", name, f"takes the request over {self._most_parts:,} values; send less")
            if field.message_type:
                children += [(field.message_type, item, name) for item in items if item]
        return children


@cache
def _shallow(message: Descriptor) -> Any:
    """A class for the same bytes that has only the lists and the nested messages, each as a list of bytes."""
    file = FileDescriptorProto(name="shallow.proto", syntax="proto3")
    shallow = file.message_type.add(name="Shallow")
    for field in message.fields:
        if field.message_type or is_repeated(field):
            shallow.field.add(
                name=field.name,
                number=field.number,
                type=FieldDescriptorProto.TYPE_BYTES,
                label=FieldDescriptorProto.LABEL_REPEATED,
            )
    pool = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("Shallow"))
