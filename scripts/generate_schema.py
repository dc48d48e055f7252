"""Generates the core's schema/ from the descriptors: a dataclass for each message and a Literal for each enum.

generate_protos.py runs it, once the descriptors in client/trainplan/v1 are current.
"""

import ast
import shutil
import textwrap
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

from schema_fields import annotation, conditional_default, initial_value, is_input, limit, nested_message

from trainplan import v1
from trainplan._schema import Descriptor, comments, enum_values, field_comment

FOLDER = Path("service/trainplan_service/core/schema")
CORE = "trainplan_service.core"
WIDTH = 120
INDENT = "    "
NOTICE = "# Generated from proto/ by `make proto`. Do not edit."
# A proto file gives the module of the same name, apart from these, which share one.
SHARED_MODULES = {
    "batch": "calculators",
    "gpu_sizing": "calculators",
    "quick_batch_size": "calculators",
    "memory": "estimates",
    "throughput": "estimates",
    "layout": "job",
    "engines": "job",
}
LEFT_TO_THE_SERVER = "bulk"  # the core answers a Bulk's items one at a time
# Where the names that are not messages or enums come from.
STANDARD_NAMES = {
    "Sequence": "collections.abc",
    "dataclass": "dataclasses",
    "field": "dataclasses",
    "Any": "typing",
    "ClassVar": "typing",
    "Literal": "typing",
}
CORE_NAMES = {
    "ESTIMATOR_VERSION": CORE,
    "Items": f"{CORE}.limits",
    "Limit": f"{CORE}.limits",
    "Nested": f"{CORE}.limits",
    "Range": f"{CORE}.limits",
    "Text": f"{CORE}.limits",
    "Message": f"{CORE}.message",
    "Given": f"{CORE}.schema.common",
}
GIVEN = "# Only the fields that are set in a message, by name, each as its dataclass holds it.\nGiven = dict[str, Any]"
PACKAGE_DOCSTRING = '''"""The protos' messages as dataclasses, with the same class and field names.

An enum is a `Literal` of its values' short names in lower case. `None` is an unset field. A default that always holds
is filled in. One that holds only in some requests is a constant of the class, such as `Job.DEFAULT_LORA_RANK`, and its
field stays unset. A field of type `Given` holds only the fields that are set in its message. A class's `LIMITS` are
what `limits.check_limits` holds a request to.
"""'''


def main() -> None:
    modules: dict[str, list[Descriptor]] = defaultdict(list)
    origins = dict(CORE_NAMES)
    for definition in _definitions():
        proto = Path(definition.file.name).stem
        if proto != LEFT_TO_THE_SERVER:
            module = SHARED_MODULES.get(proto, proto)
            modules[module].append(definition)
            origins[definition.name] = f"{CORE}.schema.{module}"
    sources = {module: _module(module, definitions, origins) for module, definitions in modules.items()}
    sources["__init__"] = PACKAGE_DOCSTRING
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for module, source in sources.items():
        (FOLDER / f"{module}.py").write_text(f"{NOTICE}\n{source}\n", encoding="utf-8")


def _definitions() -> list[Descriptor]:
    """Every message and enum of trainplan.v1."""
    exported = [value for name, value in vars(v1).items() if name[0].isupper()]
    return [value.DESCRIPTOR for value in exported]


def _module(module: str, definitions: list[Descriptor], origins: dict[str, str]) -> str:
    messages = [each for each in definitions if hasattr(each, "fields")]
    aliases = [_literal(each) for each in definitions if each not in messages]
    if module == "common":
        aliases.insert(0, GIVEN)
    classes = [_dataclass(message) for message in _used_before_users(messages)]
    body = "\n\n\n".join(["\n\n".join(aliases), *classes]).strip()
    protos = sorted({Path(each.file.name).name for each in definitions})
    docstring = f'"""The messages and enums of {", ".join(protos)}."""'
    elsewhere = {name: origin for name, origin in origins.items() if origin != f"{CORE}.schema.{module}"}
    return f"{docstring}\n\n{_imports(body, STANDARD_NAMES)}\n\n{_imports(body, elsewhere)}\n\n\n{body}"


def _used_before_users(messages: list[Descriptor]) -> list[Descriptor]:
    uses = {message: [nested_message(field) for field in message.fields] for message in messages}
    return [each for each in TopologicalSorter(uses).static_order() if each in messages]


def _imports(body: str, origins: dict[str, str]) -> str:
    """Import statements for those of the names in `origins` that the code uses."""
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    names = defaultdict(list)
    for name in sorted(used & origins.keys()):
        names[origins[name]].append(name)
    return "\n".join(f"from {origin} import {', '.join(names[origin])}" for origin in sorted(names))


def _literal(enum: Descriptor) -> str:
    values = [f'{INDENT}"{name}",' for name in enum_values(enum)]
    return "\n".join([*_comment(comments()[enum.name], indent=""), f"{enum.name} = Literal[", *values, "]"])


def _dataclass(message: Descriptor) -> str:
    summary = comments()[message.name].replace("\\", "\\\\").replace('"', '\\"')
    docstring = textwrap.wrap(f'"""{summary}"""', WIDTH, initial_indent=INDENT, subsequent_indent=INDENT)
    sections = [docstring, _fields(message), _conditional_defaults(message), _limits(message)]
    body = "\n\n".join("\n".join(lines) for lines in sections if lines)
    return f"@dataclass(repr=False, eq=False)\nclass {message.name}(Message):\n{body}"


def _fields(message: Descriptor) -> list[str]:
    """In the proto's order. Python gives a field an initial value only if every later field has one too."""
    values = [initial_value(field) for field in message.fields]
    lines = []
    for index, field in enumerate(message.fields):
        declaration = f"{INDENT}{field.name}: {annotation(field)}"
        if None not in values[index:]:
            declaration += f" = {values[index]}"
        lines += [*_comment(field_comment(field), indent=INDENT), declaration]
    return lines


def _conditional_defaults(message: Descriptor) -> list[str]:
    constants = [conditional_default(field) for field in message.fields]
    return [INDENT + constant for constant in constants if constant]


def _limits(message: Descriptor) -> list[str]:
    if not is_input(message):
        return []
    entries = [f'{INDENT * 2}"{field.name}": {found},' for field in message.fields if (found := limit(field))]
    if not entries:
        return []
    return [f"{INDENT}LIMITS: ClassVar[dict[str, Limit]] = {{", *entries, f"{INDENT}}}"]


def _comment(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


if __name__ == "__main__":
    main()
