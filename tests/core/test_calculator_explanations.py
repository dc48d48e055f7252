"""Every row that a calculator explains is true as printed, and gives the figure that its answer has."""

import random

import pytest

from tests.cases import call
from tests.explanations import check_rows, value_of
from trainplan import InvalidRequestError
from trainplan_service.core.trainers.registry import TRAINERS

SCHEDULE_FIELDS = {
    "steps per epoch": "steps_per_epoch",
    "total steps": "total_steps",
    "warmup steps": "warmup_steps",
    "tokens per step": "tokens_per_step",
    "total tokens": "total_tokens",
    "naive tokens": "naive_total_tokens",
}
RULES = [(name, None) for name in TRAINERS] + [("transformers", each) for each in ("4.45", "4.46", "4.51", "4.57")]


def explained(route, request=None, **fields):
    """The answer, and its rows' values by quantity."""
    answer = call(route, request, explain=True, **fields)
    check_rows(answer["explanation"])
    values = {row["quantity"]: value_of(row) for row in answer["explanation"]}
    assert len(values) == len(answer["explanation"]), "a quantity has two rows"
    return answer, values


def formulas(**fields):
    return {row["quantity"]: row["formula"] for row in explained("batch", **fields)[0]["explanation"]}


def sometimes(rng, *values):
    return rng.choice(values) if rng.random() < 0.3 else None


def decimal(rng, most):
    """Short and long decimals, so that some products need more than six digits."""
    return max(round(rng.uniform(0, most), rng.choice([1, 2, 15])), 0.01)


def random_run(rng, trainer, version):
    size = rng.choice([rng.randint(1, 200), rng.randint(1, 10**4), 100, 10**12 + 7])
    run = {
        "trainer": trainer,
        "trainer_version": version,
        "epochs": rng.choice([None, 1, 3, 10, 1.1, decimal(rng, 5)]),
        "max_steps": sometimes(rng, 17, 100, 5000),
        "drop_last": sometimes(rng, True),
        "packing": sometimes(rng, True, False),
        "mean_sequence_length": sometimes(rng, 100, decimal(rng, 500)),
        "validation_fraction": sometimes(rng, 0.07, decimal(rng, 0.5)),
    }
    run |= rng.choice([{"dataset_examples": size}] * 4 + [{"dataset_tokens": size * 300}, {"max_steps": 100}])
    run |= rng.choice([{}, {"warmup_steps": 5}, {"warmup_ratio": rng.choice([0.07, 0.29, 1, decimal(rng, 1)])}])
    if TRAINERS[trainer].rule.has_max_steps_per_epoch:
        run["max_steps_per_epoch"] = sometimes(rng, 2, 50)
    return run


@pytest.mark.parametrize(("trainer", "version"), RULES)
def test_a_schedule_is_explained(trainer, version):
    rng, answered = random.Random(f"{trainer} {version}"), 0
    for _ in range(200):
        request = {
            "per_device_batch_size": rng.choice([1, 1, 3, 16]),
            "gradient_accumulation_steps": rng.choice([1, 2, 8]),
            "gpu_count": rng.choice([1, 1, 3]),
            "sequence_length": rng.choice([None, 512, 512, 512]),
            "run": random_run(rng, trainer, version),
            "config_formats": ["deepspeed"],
        }
        try:
            answer, values = explained("batch", request)
        except InvalidRequestError:
            continue
        answered += 1
        schedule = answer["schedule"]
        assert values["effective batch"] == answer["effective_batch_size"]
        assert values["micro batches per step"] == answer["micro_batches_per_step"]
        assert values.get("executed steps", values["total steps"]) == schedule["executed_steps"]
        assert ("executed steps" in values) == (schedule["executed_steps"] != schedule["total_steps"])
        for quantity, field in SCHEDULE_FIELDS.items():
            if field in schedule:
                assert values[quantity] == schedule[field], request
        assert call("batch", request) == answer | {"explanation": []}
    assert answered > 100


def test_megatron_and_axolotl_count_from_the_examples():
    run = {"dataset_examples": 100, "epochs": 10}
    megatron = formulas(per_device_batch_size=64, run=run | {"trainer": "megatron"})
    axolotl = formulas(per_device_batch_size=64, run=run | {"trainer": "axolotl"})
    assert megatron["total steps"].startswith("floor(100 x 10 epochs / 64)")
    assert axolotl["total steps"] == "ceil(100 x 10 epochs / 64)"


@pytest.mark.parametrize(
    ("trainer", "run", "quantity"),
    [
        ("transformers", {"dataset_examples": 100, "warmup_ratio": 0.07}, "warmup steps"),
        ("transformers", {"dataset_examples": 50, "epochs": 1.1}, "total steps"),
        ("transformers", {"dataset_examples": 100, "validation_fraction": 0.07}, "validation examples"),
        ("axolotl", {"dataset_examples": 100, "warmup_ratio": 0.29}, "warmup steps"),
        ("axolotl", {"dataset_examples": 50, "epochs": 1.1}, "total steps"),
    ],
)
def test_floating_point_is_named_where_it_changes_the_result(trainer, run, quantity):
    assert formulas(per_device_batch_size=1, run=run | {"trainer": trainer})[quantity].endswith("in floating point")
    assert "floating point" not in formulas(per_device_batch_size=1, run=run)[quantity]


@pytest.mark.parametrize(("version", "steps"), [("4.46", 2), ("4.51", 0)])
def test_a_run_that_stops_early_shows_why(version, steps):
    """Of four micro batches, these releases fetch 57 mod 8 = 1 in each of 17 epochs."""
    run = {"dataset_examples": 57, "max_steps": 17, "trainer": "transformers", "trainer_version": version}
    _, values = explained("batch", per_device_batch_size=16, gradient_accumulation_steps=8, run=run)
    assert (values["micro batches run per epoch"], values["executed steps"]) == (1, steps)


def test_the_accumulation_is_explained():
    rng = random.Random(1)
    for _ in range(100):
        target = rng.choice([{"target_batch_size": rng.randint(1, 5000)}, {"target_tokens_per_step": 4 * 10**6}])
        fields = {"per_device_batch_size": rng.randint(1, 9), "gpu_count": rng.randint(1, 9)}
        answer, values = explained("accumulation", target | fields, sequence_length=rng.randint(500, 5000))
        assert values["accumulation steps"] == answer["gradient_accumulation_steps"]
        assert values["overshoot"] == answer["overshoot"]


def test_the_quick_rule_is_explained():
    rng = random.Random(2)
    # The first is a hair short of 25,600, which its numbers would give if they were rounded to six digits.
    requests = [{"gpu_memory_gb": 0.9999999, "model_parameters_millions": 1, "memory_headroom": 1}]
    for _ in range(100):
        sizes = {"gpu_memory_gb": decimal(rng, 200), "model_parameters_millions": decimal(rng, 9000)}
        options = {"input_megapixels": sometimes(rng, decimal(rng, 2)), "memory_headroom": decimal(rng, 1)}
        requests.append(sizes | options | {"precision": sometimes(rng, "bf16")})
    for request in requests:
        answer, values = explained("quick-batch-size", request)
        assert values["batch size"] == answer["batch_size"]


def test_gpu_sizing_is_explained():
    rng = random.Random(3)
    # The first needs a hair more than one GPU.
    requests = [{"tokens_per_epoch": 36 * 10**8 + 1, "tokens_per_second_per_gpu": 10**6, "deadline_hours": 1}]
    for _ in range(100):
        work = {"tokens_per_epoch": rng.randint(1, 10 ** rng.randint(1, 9)), "epochs": decimal(rng, 3)}
        speed = {"tokens_per_second_per_gpu": 10 + decimal(rng, 9000), "scaling_efficiency": decimal(rng, 1)}
        time = {
            "deadline_hours": 1 + decimal(rng, 99),
            "setup_hours": decimal(rng, 0.9),
            "utilization": decimal(rng, 1),
        }
        requests.append(work | speed | time)
    for request in requests:
        answer, values = explained("gpu-sizing", request)
        assert values["required GPUs"] == answer["required_gpus"]
        assert float(values["hours"]) == pytest.approx(answer["hours"], rel=1e-5)
