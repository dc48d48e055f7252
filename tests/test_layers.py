"""Imports run one way: inward between the packages, and up the table of docs/architecture.md inside the core."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = ROOT / "service/trainplan_service/core"


def imports_of(path):
    """Late imports included."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    return modules | {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}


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
def test_packages_import_only_inward(folder, forbidden):
    imported = {name for path in (ROOT / folder).rglob("*.py") for name in imports_of(path)}
    assert imported
    assert [name for name in imported if re.match(forbidden, name)] == []


def test_each_part_of_the_core_imports_only_those_before_it():
    section = (ROOT / "docs/architecture.md").read_text().partition("## The core")[2].partition("\n## ")[0]
    order = [name for cell in re.findall(r"^\| (`.*?) \|", section, re.M) for name in re.findall(r"`(\w+)`", cell)]
    files = [path for path in CORE.rglob("*.py") if path != CORE / "__init__.py"]
    part_of = {path: path.relative_to(CORE).parts[0].removesuffix(".py") for path in files}
    assert set(part_of.values()) == set(order)
    against_the_flow = [
        (str(path.relative_to(CORE)), name)
        for path, part in part_of.items()
        for name in imports_of(path)
        if name.startswith("trainplan_service.core.") and order.index(name.split(".")[2]) > order.index(part)
    ]
    assert against_the_flow == []
