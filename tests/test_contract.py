"""What must not drift: the layers, the match of core and protos, and the names that callers rely on."""

import ast
import dataclasses
import importlib
import pkgutil
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

from trainplan import v1
from trainplan._options import default_of
from trainplan._schema import enum_values, field_comment, is_repeated, request_messages
from trainplan_service.core import schema

ROOT = Path(__file__).parents[1]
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


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        (
            "service/trainplan_service/core",
            r"google|grpc|flask|socket|subprocess|urllib|http|torch|trainplan(\.|$)|trainplan_service\.(?!core)",
        ),
        ("service/trainplan_service/gateway", r"trainplan_service\.(core|server)"),
        ("service/trainplan_service/server", r"flask|trainplan_service\.gateway"),
        ("client/trainplan", r"flask|gunicorn|trainplan_service"),
    ],
)
def test_layers_import_only_inward(folder, forbidden):
    nodes = [node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert imported
    assert [name for name in imported if re.match(forbidden, name)] == []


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
