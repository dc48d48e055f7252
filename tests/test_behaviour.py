"""One suite for every way in: in this process, over gRPC and over REST."""

import json

import pytest

from tests.cases import BY_ROUTE, call, codes
from trainplan import Client, InvalidRequestError, to_dict
from trainplan._errors import CODES
from trainplan._schema import method_comment

JOB = {"model": "Llama-3.1-8B", "sequence_length": 2048, "method": "lora"}
PLAN = {"job": JOB, "run": {"dataset_examples": 20000}, "target_batch_size": 64}


@pytest.fixture(scope="module", params=["in-process", "grpc", "rest"])
def ask(request, service):
    def over_rest(route, fields=None):
        status, answer, _ = service.http(f"/v1/{route}", fields or {})
        if status == 200:
            return answer
        assert status == 400
        info, bad = answer["details"]
        raise InvalidRequestError(
            CODES[answer["code"]],
            info["reason"],
            answer["message"],
            [each["field"] for each in bad["field_violations"]],
        )

    with Client(service.target) as client:
        yield {
            "in-process": call,
            "grpc": lambda route, fields=None: to_dict(client._call(BY_ROUTE[route], fields)),
            "rest": over_rest,
        }[request.param]


@pytest.mark.parametrize("route", BY_ROUTE)
def test_each_example_gets_the_same_answer(ask, route):
    example = example_of(route)
    answer = ask(route, example)
    assert answer == call(route, example)
    assert "warnings" in answer


def example_of(route):
    return json.loads(method_comment(BY_ROUTE[route])[1])


@pytest.mark.parametrize(
    "route", [route for route, each in BY_ROUTE.items() if "explain" in each.request.DESCRIPTOR.fields_by_name]
)
def test_the_table_comes_when_asked_for(ask, route):
    assert ask(route, example_of(route))["explanation"] == []
    rows = ask(route, example_of(route) | {"explain": True})["explanation"]
    assert rows
    assert all(row["quantity"] and row["formula"] and row["value"] for row in rows)


def test_a_batch_with_its_cross_checks_snippet_and_learning_rates(ask):
    fields = {
        "per_device_batch_size": 4,
        "gradient_accumulation_steps": 8,
        "run": {"dataset_examples": 50000, "epochs": 3},
    }
    answer = ask("batch", fields | {"reference_learning_rate": 1e-4, "reference_batch_size": 8})
    assert [each["total_steps"] for each in answer["cross_checks"]] == [4689, 4689, 4686]
    assert (answer["linear_scaled_learning_rate"], answer["sqrt_scaled_learning_rate"]) == (4e-4, 2e-4)
    assert "gradient_accumulation_steps=8" in answer["configs"][0]["content"]


def test_a_preset_fills_only_what_is_unset(ask):
    for preset in ask("presets")["presets"]:
        answer = ask("batch", {"preset": preset["name"], "per_device_batch_size": 3})
        assert answer["effective_batch_size"] == 3 * preset["gradient_accumulation_steps"] * preset["gpu_count"]


def test_what_is_not_computed_is_left_out_and_zero_is_printed(ask):
    sizing = {"tokens_per_epoch": 1000, "tokens_per_second_per_gpu": 1, "deadline_hours": 1}
    assert not {"cost_usd", "node_count"} & ask("gpu-sizing", sizing).keys()
    assert ask("gpu-sizing", sizing | {"usd_per_gpu_hour": 0})["cost_usd"] == 0
    assert "verdict" not in ask("memory", {"job": JOB})
    assert ask("memory", {"job": JOB, "layout": {"gpu": "t4"}})["max_per_device_batch_size"] == 0
    assert "schedule" not in ask("batch", {"per_device_batch_size": 1})


def test_no_plan_is_an_answer(ask):
    answer = ask("plan", PLAN | {"deadline_hours": 0.001})
    assert (answer["feasible"], codes(answer["blockers"])) == (False, ["deadline"])
    assert answer["nearest_miss"]["hours"] > 0.001


def test_bulk_answers_each_item_in_order(ask):
    items = [
        {"batch": {"per_device_batch_size": 2}},
        {"batch": {"per_device_batch_size": 0}},
        {},
        {"memory": {"job": JOB}},
    ]
    good, bad, empty, memory = ask("bulk", {"requests": items})["results"]
    assert good["batch"]["effective_batch_size"] == 2
    assert (bad["error"]["code"], bad["error"]["field_violations"][0]["field"]) == (3, "per_device_batch_size")
    assert empty["error"]["reason"] == "MISSING_FIELD"
    assert memory["memory"] == ask("memory", {"job": JOB})


def memory(layout=None, **job):
    return "memory", {"job": JOB | job, "layout": layout or {}}


def config(**keys):
    return memory(model=None, hf_config={"model_type": "llama"} | keys)


@pytest.mark.parametrize(
    ("route", "fields", "reason", "field", "hint"),
    [
        ("batch", {}, "MISSING_FIELD", "per_device_batch_size", "required"),
        ("batch", {"per_device_batch_size": 1, "gpu_count": 0}, "INVALID_VALUE", "gpu_count", "from 1"),
        (
            "batch",
            {"per_device_batch_size": 1, "gpu_count": 7, "tensor_parallel_size": 2},
            "CONFLICTING_FIELDS",
            "gpu_count",
            "8",
        ),
        ("batch", {"preset": "alpacca"}, "UNKNOWN_NAME", "preset", "alpaca"),
        (
            "batch",
            {"preset": "alpaca", "run": {"dataset_examples": 1, "dataset_tokens": 1}},
            "CONFLICTING_FIELDS",
            "run.dataset_examples",
            "dataset_tokens",
        ),
        (
            "batch",
            {"preset": "alpaca", "run": {"trainer": "lightning", "dataset_examples": 9, "epochs": 1.5}},
            "TRAINER_WOULD_FAIL",
            "run.epochs",
            "whole",
        ),
        (
            "batch",
            {"preset": "alpaca", "run": {"trainer": "transformers", "trainer_version": "new"}},
            "INVALID_VALUE",
            "run.trainer_version",
            "4.51.3",
        ),
        (
            "batch",
            {"preset": "alpaca", "run": {"dataset_examples": 10**15}},
            "RESULT_TOO_LARGE",
            "total_tokens",
            "above",
        ),
        (
            "quick-batch-size",
            {"gpu_memory_gb": 8, "model_parameters_millions": 1, "memory_headroom": 90},
            "INVALID_VALUE",
            "memory_headroom",
            "0.9",
        ),
        (*memory(model="llama-3.1-9b"), "UNKNOWN_NAME", "job.model", "Llama-3.1-8B"),
        (*memory(parameter_count=10**9), "CONFLICTING_FIELDS", "job.model", "parameter_count"),
        (*memory(lora_targets=["q_prj"]), "UNKNOWN_NAME", "job.lora_targets", "q_proj"),
        (*memory(model="gpt-oss-20b", attention="sdpa"), "UNSUPPORTED", "job.attention", "eager"),
        (*memory(model="resnet-50"), "UNSUPPORTED", "job.method", "full"),
        (*memory({"gpu": "a100"}), "UNKNOWN_NAME", "layout.gpu", "a100-80gb"),
        (
            *memory({"gpu_count": 6, "tensor_parallel_size": 3}),
            "CONFLICTING_FIELDS",
            "layout.tensor_parallel_size",
            "nearest is 2",
        ),
        (*memory({"offload": "all"}), "CONFLICTING_FIELDS", "layout.offload", "zero3"),
        (*config(model_type="lama"), "UNKNOWN_NAME", "job.hf_config.model_type", "llama"),
        (*config(hidden_size="wide"), "INVALID_VALUE", "job.hf_config.hidden_size", "whole number"),
        (*config(num_hidden_layers=10**9), "INVALID_VALUE", "job.hf_config.num_hidden_layers", "4,096"),
        (*config(num_key_value_heads=5), "INVALID_VALUE", "job.hf_config.num_key_value_heads", "32"),
        (
            "throughput",
            {"job": JOB, "layout": {"custom_gpu": {"memory_bytes": "80GiB"}}},
            "MISSING_FIELD",
            "layout.custom_gpu.dense_half_tflops",
            "required",
        ),
        (
            "plan",
            PLAN | {"fixed": {"pipeline_parallel_size": 2}},
            "UNSUPPORTED",
            "fixed.pipeline_parallel_size",
            "megatron",
        ),
        ("plan", PLAN | {"instances": [{"name": "mine"}]}, "MISSING_FIELD", "instances[0].gpu", "required"),
        ("plan", PLAN | {"providers": ["awz"]}, "UNKNOWN_NAME", "providers[0]", "aws"),
        ("bulk", {"requests": [{}] * 1001}, "LIMIT_EXCEEDED", "requests", "1,000"),
    ],
)
def test_a_refusal_names_the_field_and_is_the_same_everywhere(ask, route, fields, reason, field, hint):
    with pytest.raises(InvalidRequestError) as there:
        ask(route, fields)
    with pytest.raises(InvalidRequestError) as here:
        call(route, fields)
    assert there.value.args == here.value.args
    assert (there.value.reason, there.value.fields) == (reason, (field,))
    assert there.value.message.startswith(field)
    assert hint in there.value.message
