"""The names that flags, query strings and variables have."""

import os
import re
from unittest import mock
from urllib.parse import urlencode

from tests.release.subject import run

# A single field refuses two values, a list refuses broken JSON, and a config.json refuses the last.
BAD_VALUES = [["[", "{"], ["{"]]
SERVE_THAT_IS_REFUSED = ["serve", "--workers", "0", "--grpc-port", "0", "--http-port", "0"]


def field_names(subject):
    """A refusal has the path of the field that a bad value reached, which shows what a name stands for."""
    for command, fields in subject.fields.items():
        for name in spellings(fields):
            flag = as_flag(name)
            as_flags = (run(command, "--json", *(f"{flag}={value}" for value in values)) for values in BAD_VALUES)
            if path := field_reached(name, as_flags):
                yield f"`trainplan {command} {flag}` sets {path}"
            queries = (subject.http(f"/v1/{command}?{urlencode({name: values}, doseq=True)}") for values in BAD_VALUES)
            if path := field_reached(name, queries):
                yield f"/v1/{command}?{name}= sets {path}"
        for path, values in fields.items():
            for value in values:
                if subject.http(f"/v1/{command}?{path}={value}").field != path:
                    yield f"/v1/{command}?{path}= takes {value}"


def field_reached(name, outcomes):
    for outcome in outcomes:
        if outcome.reason != "UNKNOWN_FIELD" and f".{outcome.field}".endswith(f".{name}"):
            return outcome.field
    return None


def spellings(paths):
    return {*paths, *(path.rpartition(".")[2] for path in paths)}


def as_flag(name):
    return "--" + name.replace("_", "-")


def options(subject):
    """The flags that are not fields, as each command's help lists them."""
    for command in ["serve", *subject.fields]:
        field_flags = {as_flag(name) for name in spellings(subject.fields.get(command, {}))}
        listed = re.findall(r"^  (?:-\w, )?(--[\w.-]+)( \S)?", run(command, "--help").text, re.MULTILINE)
        for flag, placeholder in listed:
            if flag not in field_flags:
                yield f"`trainplan {command}` has {flag}, with {'a' if placeholder else 'no'} value"


def variables(subject):
    """The variables that a command looks up as it runs."""
    uses = {
        "serve": SERVE_THAT_IS_REFUSED,
        "gpus": ["gpus"],
        "gpus --server": ["gpus", "--server", subject.target],
    }
    environment = type(os.environ)
    for title, arguments in uses.items():
        with mock.patch.object(environment, "__getitem__", autospec=True, side_effect=environment.__getitem__) as spy:
            run(*arguments)
        for call in spy.call_args_list:
            _, name = call.args
            if name.startswith("TRAINPLAN_"):
                yield f"`trainplan {title}` reads {name}"
