"""Requests that cannot be planned get a reason, the field at fault, and what to give instead."""

import pytest

from tests.core.planning.toy import ask, best, offer, refusal, run_by


@pytest.mark.parametrize(
    ("fields", "reason", "field", "says"),
    [
        ({"job": None}, "MISSING_FIELD", "job", "job.model"),
        ({"run": {}}, "MISSING_FIELD", "run.dataset_examples", "run.max_steps"),
        ({"target_batch_size": None}, "MISSING_FIELD", "target_batch_size", "one optimizer step"),
        ({"target_batch_size": 2**24 + 1}, "INVALID_VALUE", "target_batch_size", "16,777,216"),
        ({"setup_hours": 2, "deadline_hours": 2}, "CONFLICTING_FIELDS", "setup_hours", "no time to train"),
        ({"gpus": ["slow", "abacus"]}, "UNKNOWN_NAME", "gpus[1]", "abacus"),
        ({"providers": ["aws", "lamda"]}, "UNKNOWN_NAME", "providers[1]", "lambda"),
        ({"providers": [" "]}, "UNKNOWN_NAME", "providers[0]", "provider"),
        ({"instances": [offer(), offer(gpu="abacus")]}, "UNKNOWN_NAME", "instances[1].gpu", "abacus"),
        ({"instances": [offer(name=None)]}, "MISSING_FIELD", "instances[0].name", "name"),
        ({"fixed": {"gpu": "abacus"}}, "UNKNOWN_NAME", "fixed.gpu", "abacus"),
        ({"fixed": {"custom_gpu": {"memory_bytes": "80GiB"}}}, "UNSUPPORTED", "fixed.custom_gpu", "catalogue"),
        ({"fixed": {"pipeline_parallel_size": 2}}, "UNSUPPORTED", "fixed.pipeline_parallel_size", "megatron"),
        ({"fixed": {"tensor_parallel_size": 2}}, "UNSUPPORTED", "fixed.tensor_parallel_size", "axolotl"),
        ({"run": run_by("megatron"), "fixed": {"sharding": "fsdp"}}, "UNSUPPORTED", "fixed.sharding", "ddp or zero1"),
        ({"fixed": {"tensor_parallel_size": 3}}, "CONFLICTING_FIELDS", "fixed.tensor_parallel_size", "8 key-value"),
        (
            {"run": run_by("megatron"), "fixed": {"gpu_count": 3, "tensor_parallel_size": 2}},
            "CONFLICTING_FIELDS",
            "fixed.gpu_count",
            "not a multiple",
        ),
        (
            {"observations": [{"layout": {"gpu_count": 1}, "tokens_per_second_per_gpu": 1}]},
            "MISSING_FIELD",
            "observations[0].layout.gpu",
            "h100",
        ),
    ],
)
def test_a_refusal(fields, reason, field, says):
    error = refusal(**fields)
    assert (error.reason, error.fields) == (reason, (field,))
    assert says in error.message


def test_a_split_that_the_trainer_lacks_is_refused_with_the_trainers_that_have_it():
    message = refusal(run=run_by("axolotl"), fixed={"pipeline_parallel_size": 2}).message
    assert "is 2, which is not planned for axolotl" in message
    assert sorted(message.partition("set run.trainer to ")[2].rstrip(".").split(" or ")) == ["megatron", "textbook"]


def test_the_largest_target_is_planned():
    assert best(target_batch_size=2**24, run={"max_steps": 1})["effective_batch_size"] == 2**24


def test_a_search_of_over_20000_rentals_is_refused():
    """45,360 has 100 divisors, so each offer of any number of nodes makes 100 rentals."""
    offers = [offer(str(index), max_node_count=None, usd_per_hour=1 + index) for index in range(200)]
    request = {"target_batch_size": 45_360, "max_gpu_count": 45_360, "fixed": {"per_device_batch_size": 1}}
    assert ask(*offers, **request)["feasible"]
    error = refusal(*offers, offer("one more"), **request)
    assert (error.reason, error.fields) == ("LIMIT_EXCEEDED", ("max_gpu_count",))
    assert "over 20,000" in error.message


def test_a_trainers_refusal_of_every_batch_is_passed_on():
    error = refusal(run={"dataset_examples": 1000, "epochs": 1.5, "trainer": "lightning"})
    assert error.fields == ("run.epochs",)
