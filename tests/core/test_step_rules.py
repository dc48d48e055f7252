"""The rules that were read from the trainers' sources, against loops that take one micro batch at a time.

transformers and Lightning were run instead: tests/reference/trainer_steps.jsonl has what they did.
"""

import math
import random

import pytest

from tests.cases import call, codes
from trainplan import InvalidRequestError


def answer(micro=1, accumulation=1, gpus=1, length=None, **run):
    fields = {"per_device_batch_size": micro, "gradient_accumulation_steps": accumulation, "gpu_count": gpus}
    return call("batch", fields, sequence_length=length, run=run)


def schedule(*batch, **run):
    return answer(*batch, **run)["schedule"]


def warnings(*batch, **run):
    found = {each["code"]: each["message"] for each in answer(*batch, **run)["warnings"]}
    return {code: message for code, message in found.items() if "config" not in code}


def random_runs(seed):
    rng = random.Random(seed)
    for _ in range(80):
        yield rng, (rng.randint(1, 4), rng.randint(1, 4), rng.randint(1, 3)), rng.randint(1, 200), rng.randint(1, 4)


def test_torchtune_steps_on_each_full_accumulation_of_full_micro_batches():
    for rng, (micro, accumulation, gpus), examples, epochs in random_runs(1):
        cap, steps, seen = rng.choice([None, 1, 3]), 0, 0
        for _ in range(epochs):
            for index in range(1, math.ceil(examples / gpus) // micro + 1):
                seen += micro * gpus
                if index % accumulation == 0:
                    steps += 1
                    if index // accumulation == cap:
                        break
        run = {"dataset_examples": examples, "epochs": epochs, "max_steps_per_epoch": cap}
        found = schedule(micro, accumulation, gpus, trainer="torchtune", **run)
        assert (found["total_steps"], found["executed_steps"], found["steps_per_epoch"]) == (
            steps,
            steps,
            steps / epochs,
        )
        assert found["examples_seen"] == (seen if steps else 0)


def test_axolotl_gives_trainer_its_own_count_as_max_steps():
    for rng, batch, examples, epochs in random_runs(2):
        own, max_steps = math.ceil(examples * epochs / math.prod(batch)), rng.choice([None, 30])
        run = {"dataset_examples": examples, "warmup_ratio": 0.25}
        found = schedule(*batch, trainer="axolotl", epochs=epochs, max_steps=max_steps, **run)
        trainers = schedule(*batch, trainer="transformers", max_steps=max_steps or own, **run)
        for key in ("steps_per_epoch", "total_steps", "executed_steps", "examples_seen"):
            assert found[key] == trainers[key]
        warmup = min(own, max_steps or own) // 4
        assert found["warmup_steps"] == (2 if warmup == 1 else warmup)


@pytest.mark.parametrize(
    ("run", "warmup"),
    [
        ({"max_steps": 33}, 0),
        ({"max_steps": 34}, 2),
        ({"max_steps": 1000}, 30),
        ({"max_steps": 3400}, 100),
        ({"max_steps": 3400, "warmup_ratio": 0.5}, 1700),
        ({"max_steps": 3400, "warmup_ratio": 0}, 0),
    ],
)
def test_axolotl_warms_up_for_three_percent_and_at_most_100_steps_unless_told(run, warmup):
    assert schedule(trainer="axolotl", dataset_examples=10, **run)["warmup_steps"] == warmup


def test_megatron_takes_whole_batches_from_the_samples():
    for _, batch, examples, epochs in random_runs(3):
        size, left, steps = math.prod(batch), examples * epochs, 0
        while left >= size:
            left, steps = left - size, steps + 1
        found = schedule(*batch, trainer="megatron", dataset_examples=examples, epochs=epochs, warmup_ratio=0.1)
        assert (found["executed_steps"], found["examples_seen"]) == (steps, steps * size)
        assert (found["steps_per_epoch"], found["warmup_steps"]) == (examples // size, math.ceil(steps / 10))


@pytest.mark.parametrize("trainer", ["textbook", "transformers", "lightning", "torchtune", "megatron"])
def test_there_is_one_epoch_and_no_warmup_unless_asked(trainer):
    found = schedule(2, trainer=trainer, dataset_examples=200)
    assert (found["total_steps"], found["warmup_steps"], found["exact"]) == (100, 0, True)


@pytest.mark.parametrize(
    ("trainer", "steps"),
    [("lightning", 10), ("torchtune", 10), ("transformers", 50), ("axolotl", 50), ("megatron", 50)],
)
def test_max_steps_extends_the_epochs_only_in_some_trainers(trainer, steps):
    assert schedule(trainer=trainer, dataset_examples=5, epochs=2, max_steps=50)["total_steps"] == steps
    assert schedule(trainer=trainer, dataset_examples=5, max_steps=50)["total_steps"] == 50


@pytest.mark.parametrize(("version", "warmup"), [("4.57", 10), ("5.0", 1)])
def test_transformers_5_reads_a_ratio_of_one_as_one_step(version, warmup):
    found = schedule(trainer="transformers", trainer_version=version, max_steps=10, warmup_ratio=1)
    assert found["warmup_steps"] == warmup


def test_transformers_raises_on_an_empty_epoch_from_4_51():
    run = {"trainer": "transformers", "dataset_examples": 5, "drop_last": True}
    assert schedule(3, 1, 2, trainer_version="4.50", **run)["executed_steps"] == 0
    with pytest.raises(InvalidRequestError, match="5 examples do not fill one micro batch of 6 "):
        schedule(3, 1, 2, trainer_version="4.51", **run)


@pytest.mark.parametrize(
    ("trainer", "before", "oldest", "newest", "after"),
    [
        ("transformers", "4.43", "4.44", "5.27.1", "5.28"),
        ("lightning", "2.5", "2.6", "2.6.6", "2.7"),
        ("torchtune", "0.5", "0.6", "0.6.1", "0.7"),
        ("axolotl", "0.18", "0.19", "0.21.0", "0.22"),
    ],
)
def test_a_release_outside_those_checked_gets_a_warning(trainer, before, oldest, newest, after):
    run = {"trainer": trainer, "max_steps": 5}
    warned = [bool(warnings(trainer_version=each, **run)) for each in (before, oldest, newest, after)]
    assert warned == [True, False, False, True]
    assert f"{trainer} {after} " in warnings(trainer_version=f"{after}.1", **run)["version_not_checked"]
    assert schedule(**run)["trainer_version"] == newest
    assert schedule(trainer_version=f" {oldest} ", **run)["trainer_version"] == oldest


def test_no_release_of_megatron_was_checked():
    assert "version_not_checked" in warnings(trainer="megatron", trainer_version="0.21", max_steps=5)
    assert "trainer_version" not in schedule(trainer="megatron", trainer_version="0.21", max_steps=5)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"trainer": "lightning", "epochs": 1.5}, "run.epochs is 1.5, but lightning takes only whole epochs; give 2"),
        ({"trainer": "axolotl", "max_steps_per_epoch": 1}, "run.max_steps_per_epoch is torchtune's, but"),
        ({"trainer_version": "4.51"}, "run.trainer is required"),
        ({"trainer": "transformers", "trainer_version": "new"}, "run.trainer_version is 'new'"),
        ({"validation_fraction": 0.95}, "run.validation_fraction is 0.95, which leaves nothing"),
        ({"mean_sequence_length": 8.5, "length": 8}, "run.mean_sequence_length is 8.5"),
        ({"packing": True}, "sequence_length is required"),
        ({"dataset_tokens": 5}, "run.dataset_examples and run.dataset_tokens are both set"),
        ({"warmup_steps": 0, "warmup_ratio": 0.1}, "run.warmup_ratio and run.warmup_steps are both set"),
    ],
)
def test_a_run_that_makes_no_sense_is_refused(run, message):
    with pytest.raises(InvalidRequestError, match=message):
        schedule(dataset_examples=10, **run)


@pytest.mark.parametrize(
    ("run", "rows"),
    [
        ({"dataset_examples": 100, "validation_fraction": 0.07}, 93),
        ({"dataset_examples": 100, "validation_fraction": 0.07, "trainer": "transformers"}, 92),  # 7.000000000000001
        ({"dataset_examples": 10, "validation_fraction": 0.9}, 1),
        ({"dataset_tokens": 1000, "validation_fraction": 0.25}, 94),
        ({"dataset_examples": 10, "packing": True}, 10),
        ({"dataset_examples": 10, "packing": True, "mean_sequence_length": 8}, 10),
        ({"dataset_examples": 11, "packing": True, "mean_sequence_length": 1.5}, 3),
    ],
)
def test_the_rows_of_eight_tokens_after_the_split_and_packing(run, rows):
    assert schedule(length=8, **run)["steps_per_epoch"] == rows


def test_tokens_are_those_of_the_mean_example_unless_rows_are_packed():
    run = {"length": 100, "mean_sequence_length": 10.25}
    found = schedule(2, dataset_examples=5, epochs=2, **run)
    assert (found["tokens_per_step"], found["total_tokens"], found["naive_total_tokens"]) == (21, 123, 103)
    assert schedule(2, max_steps=3, packing=True, **run)["total_tokens"] == 600
    assert schedule(2, max_steps=4, **run)["total_tokens"] == 82
    assert "naive_total_tokens" not in schedule(2, dataset_examples=5, max_steps=3, **run)
    assert "steps_per_epoch" not in schedule(max_steps=3)


@pytest.mark.parametrize(
    ("micro", "examples", "regime"), [(1, 2, "STOCHASTIC"), (2, 3, "MINI_BATCH"), (3, 3, "FULL_BATCH")]
)
def test_the_regime(micro, examples, regime):
    assert schedule(micro, dataset_examples=examples)["regime"] == f"REGIME_{regime}"


@pytest.mark.parametrize(
    ("batch", "run", "wanted"),
    [
        ((4,), {"dataset_examples": 7, "epochs": 3, "drop_last": True}, []),
        ((4,), {"dataset_examples": 8, "epochs": 1.2}, []),
        ((4,), {"dataset_examples": 7, "trainer": "megatron"}, []),
        ((4,), {"dataset_examples": 7, "trainer": "torchtune"}, ["stops_short_of_epochs"]),
        ((4,), {"dataset_examples": 80, "max_steps": 2}, []),
        ((4,), {"dataset_examples": 80, "max_steps": 2, "epochs": 1}, ["stops_short_of_epochs"]),
        ((1,), {"max_steps": 5, "warmup_steps": 5}, []),
        ((1,), {"max_steps": 5, "warmup_steps": 6}, ["ends_in_warmup"]),
        ((1, 1, 1, 8), {"dataset_examples": 8, "packing": True}, ["packing_without_mean_length"]),
        ((1, 1, 1, 8), {"dataset_tokens": 8, "packing": True}, []),
        (
            (16, 8),
            {"dataset_examples": 57, "max_steps": 17, "trainer": "transformers", "trainer_version": "4.46"},
            ["fewer_steps_than_planned"],
        ),
    ],
)
def test_warnings(batch, run, wanted):
    assert list(warnings(*batch, **run)) == wanted


def test_a_run_that_stops_short_says_how_far_it_gets():
    message = warnings(2, dataset_examples=3, trainer="torchtune")["stops_short_of_epochs"]
    assert "2 examples, or 0.66 of its 1 epochs" in message


def test_the_cross_checks_leave_out_a_rule_that_would_refuse():
    def rules(**run):
        return [(each["trainer"], each.get("trainer_version")) for each in answer(4, **run)["cross_checks"]]

    textbook, transformers = "TRAINER_TEXTBOOK", "TRAINER_TRANSFORMERS"
    wanted = [(textbook, None), (transformers, "5.27.1"), (transformers, "4.51.3")]
    assert rules(dataset_examples=8, trainer="transformers", trainer_version="4.45") == wanted
    assert rules(dataset_examples=3, drop_last=True) == [(textbook, None)]
    assert rules(max_steps=3) == []


def test_the_learning_rate_scales_with_the_batch_or_its_root():
    found = call("batch", per_device_batch_size=32, reference_learning_rate=0.001, reference_batch_size=8)
    assert (found["linear_scaled_learning_rate"], found["sqrt_scaled_learning_rate"]) == (0.004, 0.002)
    with pytest.raises(InvalidRequestError, match="reference_learning_rate is required"):
        call("batch", per_device_batch_size=32, reference_batch_size=8)


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        ({"target_batch_size": 48}, [(6, 4), (4, 6), (3, 8)]),
        ({"target_batch_size": 20}, [(5, 2), (2, 5), (1, 10), (8, 1)]),
        ({"target_batch_size": 15}, []),
        ({"target_tokens_per_step": 480}, [(6, 4), (4, 6), (3, 8)]),
        ({"target_tokens_per_step": 479}, [(8, 2)]),
    ],
)
def test_alternatives_are_three_smaller_micro_batches_and_the_step_below_a_missed_target(target, wanted):
    found = call("accumulation", target, per_device_batch_size=8, gpu_count=2, sequence_length=10)
    pairs = [(each["per_device_batch_size"], each["gradient_accumulation_steps"]) for each in found["alternatives"]]
    assert pairs == wanted
    assert found["exact"] == (wanted[:1] == [(6, 4)])


@pytest.mark.parametrize(("precision", "most"), [("bf16", 134), ("bf16_mixed", 67), ("fp32", 67)])
def test_the_quick_rule_warns_when_8_or_16_bytes_a_parameter_overfill_a_gibibyte(precision, most):
    def warned(millions):
        found = call("quick-batch-size", gpu_memory_gb=1, model_parameters_millions=millions, precision=precision)
        return "states_exceed_memory" in codes(found["warnings"])

    assert (warned(most), warned(most + 1)) == (False, True)


def test_sizing_warns_of_perfect_scaling_only_on_several_gpus():
    def warned(tokens, **fields):
        request = {"tokens_per_epoch": tokens, "tokens_per_second_per_gpu": 1, "deadline_hours": 1}
        return codes(call("gpu-sizing", request | fields)["warnings"])

    assert warned(3601) == ["perfect_scaling_assumed"]
    assert warned(3600) == warned(3601, scaling_efficiency=0.9) == []
