"""A training script, read from its syntax tree. It is never run, so only literals have a value."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

from trainplan_service.core.configs.reading.source import Computed, Source
from trainplan_service.core.configs.reading.syntax.faults import (
    MOST_VALUES,
    malformed,
    refuse_many_values,
    repeated_keys,
    too_large,
)
from trainplan_service.core.errors import RefusalError

PREPARE = "prepare_model_for_kbit_training"
CALLS = ("TrainingArguments", "LoraConfig", "BitsAndBytesConfig", "ParallelismConfig", PREPARE)
NOTED_CALLS = ("DataCollatorWithFlattening", "set_state_dict_type")  # Only that they are made is read.
CONSTANTS = ("max_length", "max_seq_length", "image_size", "packing", "padding_mask", "validation_fraction")
MODEL_CLASS = re.compile("For[A-Z]|Model$")  # AutoModelForCausalLM or BertModel, but no tokenizer
WORD_OR_SYMBOL = re.compile(r"\w+|(\S)\1*")  # a run of one symbol, as in a comment's rule, counts once
MOST_WORDS_AND_SYMBOLS = 4 * MOST_VALUES
MOST_BRACES = 4000  # Python 3.11 takes quadratic time over the fields of an f-string
MOST_NODES = 2 * MOST_VALUES
MOST_INTEGER_BITS = 64


def parse_python(text: str, field: str, check_interrupt: Callable[[], None]) -> Source:
    """TrainingArguments' keywords and a few constants as top-level keys; other known calls' under their names."""
    module = _syntax_tree(text, field)
    nodes = []
    for node in ast.walk(module):
        check_interrupt()
        nodes.append(node)
        if len(nodes) > MOST_NODES:
            raise too_large(field)
    constants = _constants(module, nodes)
    calls: dict[str, dict[str, Any]] = {}
    duplicates, lines = [], {}
    for node in nodes:
        if isinstance(node, ast.Call) and (name := _known_call(node)):
            check_interrupt()
            if name in calls:
                raise RefusalError("CONFLICTING_FIELDS", field, f"calls {name} again at line {node.lineno}; keep one")
            if name != PREPARE and any(keyword.arg is None for keyword in node.keywords):
                raise malformed(field, "input", node.lineno, f"write out {name}'s ** keywords, as the file is not run")
            calls[name] = _arguments(name, node, constants)
            lines[name] = node.lineno
            duplicates += repeated_keys(keyword.arg for keyword in node.keywords)
    if "TrainingArguments" not in calls:
        raise RefusalError("MALFORMED", field, "is Python, but does not call TrainingArguments")
    tree = {name: constants[name] for name in CONSTANTS if name in constants}
    tree.update(calls.pop("TrainingArguments"))
    if "parallelism_config" in tree and "ParallelismConfig" in calls:
        tree["parallelism_config"] = calls.pop("ParallelismConfig")
    if "from_pretrained" in calls:
        calls["from_pretrained"]["before_arguments"] = lines["from_pretrained"] < lines["TrainingArguments"]
        if any(map(_turns_cache_off, nodes)):
            calls["from_pretrained"]["use_cache"] = False
    tree.update(calls | _trainer_calls(nodes, constants))
    return Source(tree, duplicates, is_python=True)


def _turns_cache_off(node: ast.AST) -> bool:
    """As `model.config.use_cache = False` does."""
    if not isinstance(node, ast.Assign) or not isinstance(node.value, ast.Constant):
        return False
    target = node.targets[0]
    return isinstance(target, ast.Attribute) and target.attr == "use_cache" and node.value.value is False


def _trainer_calls(nodes: list[ast.AST], constants: dict[str, Any]) -> dict[str, Any]:
    """What the script passes to any class named like Trainer. An older SFTTrainer takes some of the constants."""
    found: dict[str, Any] = {}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = _name(call.func)
        if name in NOTED_CALLS:
            found[name] = True
        elif name.endswith("Trainer"):
            trainer = found.setdefault("Trainer", {"class": name})
            for keyword in call.keywords:
                value = _shallow_literal(keyword.value, constants)
                is_constant = keyword.arg in CONSTANTS and not isinstance(value, Computed)
                (found if is_constant else trainer)[keyword.arg or "**"] = value
    return found


def _shallow_literal(node: ast.expr, constants: dict[str, Any]) -> Any:
    """Calls may nest, so this never walks into one."""
    is_simple = isinstance(node, ast.Name | ast.Constant)
    return _literal(node, constants) if is_simple else Computed(f"worked out at line {node.lineno}")


def _syntax_tree(text: str, field: str) -> ast.Module:
    refuse_many_values(text, field)
    if text.count("{") > MOST_BRACES:
        raise RefusalError("LIMIT_EXCEEDED", field, f"is a script with over {MOST_BRACES:,} braces; send a part of it")
    if len(WORD_OR_SYMBOL.findall(text)) > MOST_WORDS_AND_SYMBOLS:
        raise too_large(field)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(" "))
    except SyntaxError as error:
        raise malformed(field, "Python", error.lineno, error.msg) from None
    except (RecursionError, MemoryError):
        raise too_large(field) from None
    except ValueError as error:
        raise malformed(field, "Python", None, error) from None


def _constants(module: ast.Module, nodes: list[ast.AST]) -> dict[str, Any]:
    """The names that the script assigns at its top level, and nowhere else."""
    bindings = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    bindings.update(node.arg for node in nodes if isinstance(node, ast.arg))
    constants = {}
    for statement in module.body:
        if isinstance(statement, ast.Assign):
            value = _literal(statement.value, {})  # once, however many names it is given to
            for target in statement.targets:
                if isinstance(target, ast.Name) and bindings[target.id] == 1:
                    constants[target.id] = value
    return constants


def _known_call(call: ast.Call) -> str | None:
    name = _name(call.func).removeprefix("Seq2Seq")
    if name == "from_pretrained" and isinstance(call.func, ast.Attribute):
        return name if MODEL_CLASS.search(_name(call.func.value)) else None
    return name if name in CALLS else None


def _arguments(name: str, call: ast.Call, constants: dict[str, Any]) -> dict[str, Any]:
    arguments = {keyword.arg or "": _literal(keyword.value, constants) for keyword in call.keywords}
    if name == "from_pretrained" and isinstance(call.func, ast.Attribute):
        arguments["class"] = _name(call.func.value)
        if call.args:
            arguments["pretrained_model_name_or_path"] = _literal(call.args[0], constants)
    elif name == PREPARE:
        arguments["called"] = True
    return arguments


def _name(node: ast.expr) -> str:
    """The last part of a name such as `transformers.TrainingArguments`."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def _literal(node: ast.expr, constants: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name) and node.id in constants:
        return constants[node.id]
    if isinstance(node, ast.Attribute) and _name(node.value) == "torch":
        return node.attr  # a dtype
    computed = Computed(f"worked out at line {node.lineno}")
    if any(map(_is_huge_integer, ast.walk(node))):
        return computed
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return computed


def _is_huge_integer(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value.bit_length() > MOST_INTEGER_BITS
