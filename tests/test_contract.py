"""What must not drift: the match of the core and the protos, and of the client and the service."""

import dataclasses
import importlib
import pkgutil
import re
from typing import Literal, get_args, get_origin

from trainplan import v1
from trainplan._options import default_of
from trainplan._schema import enum_values, field_comment, is_repeated, request_messages
from trainplan_service.core import schema

CORE_NAMES = {
    name: value
    for module in pkgutil.iter_modules(schema.__path__)
    for name, value in vars(importlib.import_module(f"{schema.__name__}.{module.name}")).items()
}
MESSAGES = {name: each.DESCRIPTOR for name, each in vars(v1).items() if isinstance(each, type)}
ENUMS = {
    field.enum_type.name: field.enum_type for each in MESSAGES.values() for field in each.fields if field.enum_type
}
REQUEST_FIELDS = [field for each in MESSAGES.values() if each.full_name in request_messages() for field in each.fields]


def test_the_core_has_each_message_with_the_same_fields():
    for name, message in MESSAGES.items():
        if message.fields and message.file.name != "trainplan/v1/bulk.proto":
            assert {field.name for field in dataclasses.fields(CORE_NAMES[name])} == set(message.fields_by_name), name


def test_the_core_has_each_enum_with_the_same_values():
    for name, enum in ENUMS.items():
        assert get_origin(CORE_NAMES[name]) is Literal
        assert set(get_args(CORE_NAMES[name])) == set(enum_values(enum)), name


def test_request_scalars_are_optional():
    for field in REQUEST_FIELDS:
        assert field.has_presence or is_repeated(field), field.full_name


def test_comments_repeat_no_limit_or_default_that_an_option_declares():
    for field in REQUEST_FIELDS:
        comment = field_comment(field)
        assert not re.search(r"Range:|Up to \d", comment), field.full_name
        if default_of(field) and not field.message_type:
            assert "Default:" not in comment, field.full_name
