"""grpcurl, with nothing but the server's reflection."""

import json

from tests.integration.tools import TOKEN, run, run_documented

SERVICE = "trainplan.v1.PlannerService"
GRPCURL = "grpcurl", "-plaintext"
WITH_TOKEN = *GRPCURL, "-expand-headers", "-H", "authorization: Bearer ${TRAINPLAN_TOKEN}"


def test_the_documented_commands_list_describe_and_call(service):
    output = run_documented("clients.md", "grpcurl", TRAINPLAN_SERVER=service.target).stdout
    assert f"{SERVICE}.PlanRun\n" in output
    assert "optional int32 per_device_batch_size = 1" in output
    assert '"effective_batch_size": "32"' in output


def test_an_errors_details_are_readable(service):
    request = json.dumps({"per_device_batch_size": 0})
    error = run(*GRPCURL, "-d", request, service.target, f"{SERVICE}/ComputeBatch", status=64 + 3).stderr
    assert '"field": "per_device_batch_size"' in error


def test_with_the_token_it_lists_and_calls(guarded):
    assert SERVICE in run(*WITH_TOKEN, guarded.target, "list", TRAINPLAN_TOKEN=TOKEN).stdout.split()
    answer = run(*WITH_TOKEN, guarded.target, f"{SERVICE}/ListGpus", TRAINPLAN_TOKEN=TOKEN).stdout
    assert "l40s" in [gpu["name"] for gpu in json.loads(answer)["gpus"]]


def test_without_the_token_reflection_is_refused(guarded):
    assert "Unauthenticated" in run(*GRPCURL, guarded.target, "list", status=1).stderr
