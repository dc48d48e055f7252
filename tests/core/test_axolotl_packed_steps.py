"""Axolotl's steps under packing, worked by hand from calculate_total_num_steps in its utils/trainer.py."""

import random

import pytest

from tests.cases import call
from tests.core.test_calculator_explanations import explained

BATCH = {"per_device_batch_size": 2, "gradient_accumulation_steps": 2, "gpu_count": 2}


def schedule(**run):
    return call("batch", BATCH, sequence_length=100, run={"trainer": "axolotl", **run})["schedule"]


@pytest.mark.parametrize(
    ("rows", "run", "steps"),
    [
        (87, {}, 10),
        (87, {"epochs": 3}, 30),
        (87, {"epochs": 2.55}, 25),
        (87, {"epochs": 3, "drop_last": True}, 27),
        (87, {"epochs": 2.55, "drop_last": True}, 22),
        (87, {"epochs": 3, "max_steps": 50}, 50),
        (5, {"epochs": 3}, 3),
        (12, {"epochs": 3, "drop_last": True}, 6),  # Its own count is 0, so Trainer's 2 steps an epoch stand.
    ],
)
def test_packed_steps_round_down(rows, run, steps):
    assert schedule(dataset_examples=rows, packing=True, **run)["total_steps"] == steps
    assert schedule(dataset_tokens=rows * 100, **run)["total_steps"] == steps


def test_warmup_follows_the_packed_steps():
    run = {"dataset_examples": 87, "packing": True, "epochs": 3, "drop_last": True, "warmup_ratio": 0.5}
    assert schedule(**run)["warmup_steps"] == 13
    assert schedule(**run, max_steps=50)["warmup_steps"] == 13


def test_the_explanation_is_true_as_printed():
    rng = random.Random(0)
    for _ in range(60):
        run = {
            "trainer": "axolotl",
            "dataset_examples": rng.randint(4, 900),
            "packing": True,
            "epochs": rng.choice([0.29, 1, 1.1, 3]),
            "drop_last": rng.random() < 0.5,
            "max_steps": rng.choice([None, 40]),
        }
        answer, values = explained("batch", BATCH, sequence_length=100, run=run)
        assert values["total steps"] == answer["schedule"]["total_steps"]
