"""What comes back: exit statuses, HTTP statuses and the keys of the JSON."""

import json
import socket
from functools import cache
from pathlib import Path

from tests.release.probes.command import SERVE_THAT_IS_REFUSED
from tests.release.requests import REFUSED, good_requests
from tests.release.subject import run

BAD_INPUT = 2
OTHER_PATHS = ["/", "/docs/", "/openapi.json", "/healthz", "/readyz", "/metrics"]


def as_command(request):
    return _as_command(request.command, json.dumps(request.fields))


@cache
def _as_command(command, text):
    Path("request.json").write_text(text)
    return run(command, "--request", "request.json", "--json")


def exit_statuses(subject):
    for request in good_requests(subject):
        if (status := as_command(request).status) != BAD_INPUT:
            yield f"`trainplan {request.command}` exits with {status} on {request.title}"
    for request in REFUSED:
        yield f"`trainplan {request.command}` exits with {as_command(request).status} on {request.title}"

    with socket.socket() as silent, socket.create_server(("127.0.0.1", 0)) as taken:
        silent.bind(("127.0.0.1", 0))  # it never listens
        silent_target, taken_port = f"127.0.0.1:{silent.getsockname()[1]}", str(taken.getsockname()[1])
        uses = {
            "no arguments": [],
            "--help": ["--help"],
            "--version": ["--version"],
            "an unknown command": ["no-such-command"],
            "an unknown flag": ["batch", "--no-such-flag", "1"],
            "a missing file": ["batch", "--request", "missing.json"],
            "a server that refuses the token": ["gpus", "--server", subject.target],
            "a server that is down": ["gpus", "--server", silent_target, "--timeout", "0.1"],
            "a bad setting of serve": SERVE_THAT_IS_REFUSED,
            "a taken port": ["serve", "--grpc-port", taken_port, "--http-port", "0"],
        }
        for title, arguments in uses.items():
            yield f"`trainplan` exits with {run(*arguments).status} on {title}"


def routes(subject):
    for path in OTHER_PATHS:
        yield f"GET {path} answers {subject.http(path).status}"
    for command, example in subject.examples.items():
        route = f"/v1/{command}"
        yield f"POST {route} answers {subject.http(route, example).status}"
        if subject.http(route).status in (200, 400):
            yield f"GET {route} is served"
    failures = {request.title: subject.http(f"/v1/{request.command}", request.fields) for request in REFUSED}
    failures["an unknown route"] = subject.http("/v1/no-such-route")
    failures["a wrong method"] = subject.http("/v1/batch", method="DELETE")
    failures["a missing token"] = subject.http("/v1/gpus", with_token=False)
    for title, outcome in failures.items():
        yield f"{title} is answered with {outcome.status}, code {outcome.answer.get('code')} and {outcome.reason}"


def response_keys(subject):
    for request in good_requests(subject):
        route = f"/v1/{request.command}"
        if (outcome := subject.http(route, request.fields)).status == 200:
            yield from (f"{route} answers with {key}" for key in keys_of(outcome.answer))
        if (outcome := as_command(request)).status != BAD_INPUT:
            yield from (f"`trainplan {request.command} --json` prints {key}" for key in keys_of(outcome.answer))
    for request in REFUSED:
        outcome = subject.http(f"/v1/{request.command}", request.fields)
        yield from (f"a refusal answers with {key}" for key in keys_of(outcome.answer))
        yield from (f"a refusal with --json prints {key}" for key in keys_of(as_command(request).answer))
    for path in ("/healthz", "/readyz"):
        yield from (f"{path} answers with {key}" for key in keys_of(subject.http(path).answer))


def keys_of(value, path=""):
    """Each path in an answer, with its JSON type. The keys inside a config.json are not ours."""
    if isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            yield f"{inner} ({json_type(item)})"
            if key != "hf_config":
                yield from keys_of(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from keys_of(item, f"{path}[]")


def json_type(value):
    names = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}
    return names.get(type(value), "null")
