"""A dear call is refused, takes turns or is stopped, whatever its size. `make bench` has what each one costs."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers import Service, peak_bytes, reset_peak_bytes, wait_for
from trainplan import Client, DeadlineExceededError, InvalidRequestError, v1
from trainplan._schema import METHODS

GPT2 = {"model": "gpt2", "sequence_length": 64}
# 15 KB, and so not dear by its size. It has 5,000 values, and takes a good part of a second to parse.
SMALL_DEAR_CHECK = {"content": "base_model: gpt2\nx: [" + "{}," * 5000 + "]"}
LONG_BULK = {"requests": [{"check": {"content": "base_model: gpt2\nx: [" + "{}," * 1300 + "]"}}] * 1000}


@pytest.fixture(scope="module")
def server():
    with Service("--only", "grpc") as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.target) as connected:
        yield connected


def test_a_chain_of_assignments_is_read_once(client):
    """Read once for each name, this would take minutes, and so outlast the server's timeout."""
    chain = "".join(f"a{index}=" for index in range(10_000)) + "[" + "1," * 10_000 + "]"
    script = f"{chain}\nsize=other=3\nTrainingArguments(per_device_train_batch_size=other)"
    assert client.check_config({"content": script, "job": GPT2}).layout.per_device_batch_size == 3


@pytest.mark.parametrize(
    "value",
    ["1" * 30_000 + "x" + "#" * 30_000, "t" + " " * 30_000 + "x" + "]" * 30_000, "[" + "'''a'''," * 10_000 + "]"],
    ids=["digits", "spaces", "triple quotes"],
)
def test_a_line_that_hjson_would_read_many_times_is_refused(client, value):
    with pytest.raises(InvalidRequestError, match="line 3") as refused:
        client.check_config({"content": '{\n"train_batch_size": 8,\n"x": ' + value + "\n}", "job": GPT2})
    assert refused.value.reason == "LIMIT_EXCEEDED"


def test_an_f_string_with_thousands_of_fields_is_refused(client):
    with pytest.raises(InvalidRequestError, match="braces"):
        client.check_config({"content": 'TrainingArguments(f"' + "{a}          " * 19_000 + '")', "job": GPT2})


def test_strict_json_may_be_one_long_line(client):
    content = json.dumps({"train_micro_batch_size_per_gpu": 3, "x": list(range(10_000))})
    assert client.check_config({"content": content, "job": GPT2}).layout.per_device_batch_size == 3


def repeated(message, times):
    """Protobuf joins the lists of messages that follow one another."""
    return message.SerializeToString() * times


@pytest.mark.parametrize(
    ("method", "data", "field"),
    [
        ("PlanRun", repeated(v1.PlanRunRequest(instances=[{}]), 2_000_000), "instances"),
        ("PlanRun", repeated(v1.PlanRunRequest(instances=[{}]), 257), "instances"),
        ("PlanRun", repeated(v1.PlanRunRequest(job={"lora_targets": [""] * 1000}), 1000), "job.lora_targets"),
        ("Bulk", repeated(v1.BulkRequest(requests=[{}]), 2_000_000), "requests"),
        ("Bulk", repeated(v1.BulkRequest(requests=[{"plan": {"instances": [{}] * 1500}}]), 1000), "requests.plan.inst"),
    ],
    ids=["instances", "one too many", "merged", "items", "nested"],
)
def test_lists_are_counted_before_they_fill_memory(server, client, method, data, field):
    before = reset_peak_bytes(server.process.pid)
    with pytest.raises(InvalidRequestError) as refused:
        client._call(METHODS[method], METHODS[method].request.FromString(data))
    assert refused.value.reason == "LIMIT_EXCEEDED"
    assert refused.value.fields[0].startswith(field)
    assert peak_bytes(server.process.pid) - before < 200e6


def test_the_largest_hf_config_is_answered(client):
    config = {"model_type": "gpt2", "id2label": {str(index): "x" for index in range(99_000)}}
    answer = client.estimate_memory({"job": {"hf_config": config, "sequence_length": 64}})
    assert answer.parameter_count == 124_439_808  # GPT-2's, as transformers counts it


def test_the_gateway_counts_values_before_it_converts_them(service):
    status, error, _ = service.http("/v1/bulk", {"requests": [{"plan": {"instances": [{}] * 900}}] * 1000})
    assert (status, error["details"][0]["reason"]) == (400, "LIMIT_EXCEEDED")


def test_a_small_call_stops_at_the_servers_timeout_in_the_middle_of_parsing():
    with (
        Service("--only", "grpc", "--timeout-seconds", "0.005") as server,
        Client(server.target) as client,
        pytest.raises(DeadlineExceededError),
    ):
        client.check_config(SMALL_DEAR_CHECK)


def test_work_stops_at_the_callers_deadline(server, client):
    with pytest.raises(DeadlineExceededError):
        client._call(METHODS["Bulk"], LONG_BULK, timeout=2, metadata=[("x-request-id", "late")])
    assert server.logged("late")["status"] in ("DEADLINE_EXCEEDED", "CANCELLED")


def wait_until_busy(process, start_work):
    idle = process.cpu_times().user
    started = start_work()
    wait_for(lambda: process.cpu_times().user > idle + 0.3)
    return started


def test_work_stops_when_an_http_caller_hangs_up(service):
    children = psutil.Process(service.process.pid).children()
    connection = http.client.HTTPConnection("127.0.0.1", service.http_port, timeout=60)
    wait_until_busy(
        next(each for each in children if each.cmdline()[-1] == "grpc"),
        lambda: connection.request("POST", "/v1/bulk", json.dumps(LONG_BULK), {"X-Request-Id": "gone"}),
    )
    connection.close()
    assert service.logged("gone")["status"] == "CANCELLED"
    assert service.logged("gone", side="http")["status"] == "499"


def test_shorter_calls_pass_the_long_ones(server):
    plan = {"job": GPT2, "run": {"max_steps": 10}, "target_batch_size": 8}
    with ThreadPoolExecutor() as pool, Client(server.target) as client:
        long_calls = wait_until_busy(
            psutil.Process(server.process.pid), lambda: [pool.submit(client.bulk, LONG_BULK) for _ in range(3)]
        )
        assert client.plan_run(plan).feasible
        assert client.check_config(SMALL_DEAR_CHECK).format == v1.Format.FORMAT_AXOLOTL
        assert not any(each.done() for each in long_calls)
