"""The Python client: its public names, and calls to a server."""

import asyncio
import inspect
import pkgutil
from pathlib import Path

import trainplan
from tests.release.probes.calls import keys_of
from tests.release.requests import REFUSED, good_requests


def public_names(subject):
    for name in trainplan.__all__:
        if hasattr(trainplan, name):
            yield f"trainplan.{name} exists"
            yield from members(f"trainplan.{name}", getattr(trainplan, name))
    modules = [module.name for module in pkgutil.iter_modules([str(Path(trainplan.v1.__file__).parent)])]
    yield from (f"trainplan.v1.{name} exists" for name in public([*dir(trainplan.v1), *modules]))


def public(names):
    return [name for name in names if not name.startswith("_")]


def members(name, value):
    if inspect.isclass(value):
        yield from (f"{name}.{member} exists" for member in public(dir(value)))
        yield from (f"{name} is a kind of {base.__name__}" for base in value.__mro__ if issubclass(base, Exception))
    if callable(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values(), start=1):
            place = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"as argument {position}"
            yield f"{name} takes {parameter.name} {place}"
            if parameter.default is not parameter.empty:
                yield f"{name} can go without {parameter.name}"


def calls(subject):
    """Each RPC with a dict, one with its message, refusals, a wrong token, and the asyncio client."""
    service = trainplan.v1.planner_service_pb2.DESCRIPTOR.services_by_name["PlannerService"]
    route = trainplan.v1.options_pb2.route
    rpcs = {rpc.GetOptions().Extensions[route].removeprefix("/v1/"): rpc for rpc in service.methods}

    with trainplan.Client(subject.target, token=subject.token) as client:
        for request in good_requests(subject):
            if rpc := rpcs.get(request.command):
                name = method_name(rpc)
                answer = attempt(client, name, request.fields)
                if not isinstance(answer, Exception):
                    yield f"Client.{name} answers {request.title}"
                    yield from (f"Client.{name} gets {key}" for key in keys_of(trainplan.to_dict(answer)))
        for request in REFUSED:
            if rpc := rpcs.get(request.command):
                yield f"{request.title} gives {described(attempt(client, method_name(rpc), request.fields))}"
        message = trainplan.v1.ComputeBatchRequest(per_device_batch_size=4, gradient_accumulation_steps=8)
        answer = attempt(client, "compute_batch", message)
        yield f"Client.compute_batch makes 4 x 8 into {getattr(answer, 'effective_batch_size', answer)}"
    with trainplan.Client(subject.target, token="wrong") as client:
        yield f"a wrong token gives {described(attempt(client, 'list_gpus', {}))}"
    yield f"AsyncClient.compute_batch makes 4 x 8 into {asyncio.run(batch_size_by_asyncio(subject))}"


def method_name(rpc):
    """ComputeBatch is compute_batch."""
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in rpc.name).lstrip("_")


def attempt(client, name, request):
    """The answer, or the exception."""
    try:
        return getattr(client, name)(request, timeout=60)
    except Exception as error:
        return error


def described(error):
    attributes = {name: getattr(error, name, None) for name in ("code", "reason", "fields")}
    has_message = isinstance(getattr(error, "message", None), str)
    return f"{type(error).__name__} with {attributes} and {'a' if has_message else 'no'} message"


async def batch_size_by_asyncio(subject):
    try:
        async with trainplan.AsyncClient(subject.target, token=subject.token) as client:
            answer = await client.compute_batch({"per_device_batch_size": 4, "gradient_accumulation_steps": 8})
        return answer.effective_batch_size
    except Exception as error:
        return error
