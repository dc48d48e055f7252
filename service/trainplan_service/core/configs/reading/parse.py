"""A file's text as a tree of keys, by the library that its trainer uses. Nothing is run, opened or expanded."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import hjson
import yaml

from trainplan_service.core.configs.reading.source import Computed, Source, shown
from trainplan_service.core.errors import RefusalError

MOST_VALUES = 20_000  # with every alias expanded
MOST_DEPTH = 32
LONGEST_NUMBER = 100  # characters; reading a longer one takes quadratic time
LONGEST_PROBLEM = 200  # characters of a parser's message, which may quote the file
CALLS = ("TrainingArguments", "LoraConfig", "BitsAndBytesConfig", "prepare_model_for_kbit_training")
CONSTANTS = ("max_length", "max_seq_length", "image_size", "packing", "validation_fraction")
PASTING_FAULTS = {"^ *\t": "a tab in its indent", "^```": "a Markdown fence", ":\u00a0": "a no-break space"}
SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse(content: str, field: str) -> Source:
    text = content.removeprefix("\ufeff")
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if lines and lines[0].startswith(("{", "//", "/*")):
        source = _parse_json(text, field)
    elif any(re.match(r"[^#:\"']*TrainingArguments\(", line) for line in lines):
        source = _parse_python(text, field)
    else:
        source = _parse_yaml(text, field)
    if not isinstance(source.tree, dict) or not source.tree:
        raise RefusalError("MALFORMED", field, "holds no keys; send the config file's text, not its path")
    return source


def _malformed(field: str, language: str, line: int | None, problem: object) -> RefusalError:
    where = f" at line {line}" if line else ""
    brief = "".join(filter(str.isprintable, str(problem)[:LONGEST_PROBLEM]))
    return RefusalError("MALFORMED", field, f"is not valid {language}{where}: {brief}")


def _too_large(field: str) -> RefusalError:
    problem = f"expands to more than {MOST_VALUES:,} values, or nests more than {MOST_DEPTH} deep"
    return RefusalError("LIMIT_EXCEEDED", field, problem)


def _refuse_many_values(text: str, field: str) -> None:
    """A rough count, for the parsers that cannot be stopped part way."""
    if sum(map(text.count, ",[{\n")) > 2 * MOST_VALUES:
        raise _too_large(field)


def _repeated(keys: Iterable[object]) -> list[str]:
    return [shown(key) for key, count in Counter(keys).items() if count > 1]


def _parse_json(text: str, field: str) -> Source:
    """As Hjson, like DeepSpeed: comments and trailing commas pass."""
    duplicates: list[str] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        duplicates.extend(_repeated(key for key, _ in pairs))
        return dict(pairs)

    _refuse_many_values(text, field)
    try:
        tree = hjson.loads(text, object_pairs_hook=mapping)
    except hjson.HjsonDecodeError as error:
        raise _malformed(field, "JSON", error.lineno, error.msg) from None
    except RecursionError:
        raise _too_large(field) from None
    except (ValueError, OverflowError, IndexError):
        raise _malformed(field, "JSON", None, "it ends early, or has a number that is too large") from None
    level = [tree]
    for _ in range(MOST_DEPTH + 1):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for items in nested for item in items]
    if level:
        raise _too_large(field)
    return Source(tree, duplicates)


class _Loader(SafeLoader):  # type: ignore[misc]
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Gives a line to the errors of scalars such as `!!int x`, which PyYAML lets out bare."""
        if node.tag.endswith(":timestamp") or (
            node.tag.endswith((":int", ":float")) and len(node.value) > LONGEST_NUMBER
        ):
            return self.construct_scalar(node)
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, OverflowError):
            raise yaml.MarkedYAMLError(
                problem="the value does not suit its type", problem_mark=node.start_mark
            ) from None


def _parse_yaml(text: str, field: str) -> Source:
    try:
        duplicates = _survey_yaml(text, field)
        return Source(yaml.load(text, _Loader), duplicates)
    except yaml.MarkedYAMLError as error:
        opened = error.context_mark and error.context and f" ({error.context}, line {error.context_mark.line + 1})"
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise _malformed(field, "YAML", line, f"{error.problem}{opened or ''}{_likely_cause(text)}") from None
    except (yaml.YAMLError, UnicodeError):
        bad = yaml.reader.Reader.NON_PRINTABLE.search(text)
        raise _malformed(field, "YAML", bad and text.count("\n", 0, bad.start()) + 1, "a control character") from None


def _likely_cause(text: str) -> str:
    for pattern, cause in PASTING_FAULTS.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f"; line {line} has {cause}"
    return ""


def _survey_yaml(text: str, field: str) -> list[str]:
    """Measure the document from its events, before anything is built. Returns the keys that a mapping repeats."""
    total, duplicates = 0, []
    anchors: dict[str | None, tuple[int, int]] = {}  # the values and the depth that an alias brings in
    open_nodes: list[tuple[Any, int, list[Any], list[int]]] = []  # start event, total before it, children, their depths
    for event in yaml.parse(text, SafeLoader):
        size, depth = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = (MOST_VALUES, 0)  # until it ends: an alias inside it would never end
            open_nodes.append((event, total, [], [0]))
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before, children, depths = open_nodes.pop()
            size, depth = 0, max(depths) + 1
            anchors[start.anchor] = (total - before, depth)
            if isinstance(start, yaml.MappingStartEvent):
                duplicates += _repeated(key for key in children[::2] if key not in (None, "<<"))
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (1 + len(event.value) // 100, 0)  # a long text costs more each time it is repeated
        else:
            continue
        total += size
        if total > MOST_VALUES or len(open_nodes) + depth > MOST_DEPTH:
            raise _too_large(field)
        if open_nodes and not isinstance(event, yaml.CollectionStartEvent):
            open_nodes[-1][2].append(getattr(event, "value", None))
            open_nodes[-1][3].append(depth)
    return duplicates


def _parse_python(text: str, field: str) -> Source:
    """TrainingArguments' keywords and a few constants as top-level keys; other known calls' under their names."""
    _refuse_many_values(text, field)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text.strip(" "))
    except SyntaxError as error:
        raise _malformed(field, "Python", error.lineno, error.msg) from None
    except (RecursionError, MemoryError):
        raise _too_large(field) from None
    except ValueError as error:
        raise _malformed(field, "Python", None, error) from None
    nodes = list(ast.walk(module))
    if len(nodes) > 2 * MOST_VALUES:
        raise _too_large(field)
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    stores.update(node.arg for node in nodes if isinstance(node, ast.arg))
    constants = {
        target.id: _literal(statement.value, {})
        for statement in module.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name) and stores[target.id] == 1
    }
    calls: dict[str, dict[str, Any]] = {}
    duplicates = []
    for node in nodes:
        if isinstance(node, ast.Call) and (name := _known_call(node)):
            if name in calls:
                raise RefusalError("CONFLICTING_FIELDS", field, f"calls {name} again at line {node.lineno}; keep one")
            if name != "prepare_model_for_kbit_training" and any(each.arg is None for each in node.keywords):
                raise _malformed(field, "input", node.lineno, f"write out {name}'s ** keywords, as the file is not run")
            calls[name] = {each.arg or "": _literal(each.value, constants) for each in node.keywords}
            duplicates += _repeated(each.arg for each in node.keywords)
            if name == "from_pretrained" and isinstance(node.func, ast.Attribute):
                calls[name]["class"] = _name(node.func.value)
                if node.args:
                    calls[name]["pretrained_model_name_or_path"] = _literal(node.args[0], constants)
            elif name == "prepare_model_for_kbit_training":
                calls[name]["called"] = True
    if "TrainingArguments" not in calls:
        raise RefusalError("MALFORMED", field, "is Python, but does not call TrainingArguments")
    tree = {name: constants[name] for name in CONSTANTS if name in constants} | calls.pop("TrainingArguments") | calls
    return Source(tree, duplicates, is_python=True)


def _name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _known_call(node: ast.Call) -> str | None:
    name = _name(node.func).removeprefix("Seq2Seq")
    if name == "from_pretrained" and isinstance(node.func, ast.Attribute):
        return name if re.search("For[A-Z]|Model$", _name(node.func.value)) else None
    return name if name in CALLS else None


def _literal(node: ast.expr, constants: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name) and node.id in constants:
        return constants[node.id]
    if isinstance(node, ast.Attribute) and _name(node.value) == "torch":
        return node.attr  # a dtype
    computed = Computed(f"worked out at line {node.lineno}")
    if any(isinstance(each, ast.Constant) and type(each.value) is int and each.value >> 64 for each in ast.walk(node)):
        return computed
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return computed
