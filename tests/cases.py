"""Calls in this process, and the reference cases: one call each, with what must come back."""

import json
import math
from pathlib import Path

from trainplan import InvalidRequestError, to_dict
from trainplan._json.read import read_message
from trainplan._schema import METHODS
from trainplan_service.core.catalog import builtin_catalog
from trainplan_service.server.dispatch import Dispatcher

REFERENCE = Path(__file__).with_name("reference")
BY_ROUTE = {method.route.removeprefix("/v1/"): method for method in METHODS.values()}


def call(route, request=None, catalog=None, **fields):
    """The answer as the gateway would print it. A refusal is raised."""
    method = BY_ROUTE[route.removeprefix("/v1/")]
    message = read_message(method.request, (request or {}) | fields)
    return to_dict(Dispatcher(catalog or builtin_catalog()).call(method.name, message))


def codes(notices):
    return [each["code"] for each in notices]


def read_cases(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def outcome(case):
    try:
        return 200, call(case["route"], case["request"])
    except InvalidRequestError as error:
        return 400, {"message": error.message}


def lookup(answer, path):
    for key in path.split("."):
        answer = (answer or {}).get(key)
    return answer


def faults(case, status, answer):
    """How an answer falls short of its case."""
    if status != case.get("status", 200):
        return [f"status {status}: {answer.get('message')}"]
    found = [
        f"no {word!r} in {answer['message']}" for word in case.get("mentions", []) if word not in answer["message"]
    ]
    for path, wanted in case.get("equals", {}).items():
        got = lookup(answer, path)
        if not (math.isclose(got, wanted, rel_tol=1e-9) if isinstance(wanted, float) else got == wanted):
            found.append(f"{path} is {got}, not {wanted}")
    found += [
        f"{path} is {lookup(answer, path)}"
        for path, allowed in case.get("one_of", {}).items()
        if lookup(answer, path) not in allowed
    ]
    if case.get("warns") and not answer["warnings"]:
        found.append("no warning")
    return found


def percent_errors(case, answer):
    return [100 * (lookup(answer, path) / measured - 1) for path, measured in case.get("near", {}).items()]


def percentile(errors, percent):
    """Of their sizes, by nearest rank."""
    return sorted(map(abs, errors))[math.ceil(len(errors) * percent / 100) - 1]
