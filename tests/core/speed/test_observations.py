"""How the caller's own measurements correct a speed. docs/formulas.md, "Speed", gives the rule in words.

The arithmetic is that of a normal prior and a normal measurement, in log speed (Gelman et al., Bayesian Data Analysis,
section 2.5). The spreads are judgements, so they are restated here.
"""

from math import exp, log, sqrt

import pytest

from tests.cases import call
from tests.core.speed.toy import JOB, close

STACK_VARIANCE = 0.3**2  # between one team's stack and the model
REPEAT_VARIANCE = 0.015**2  # between two runs of one layout
VARIANCE_PER_DIFFERENCE = 0.035**2

LAYOUT = {"gpu": "h100", "gpu_count": 8, "sharding": "fsdp", "per_device_batch_size": 2}
RATE = "tokens_per_second_per_gpu"


def answer_for(*observations, **layout):
    return call("throughput", job=JOB, layout=LAYOUT | layout, observations=observations)


def measured(times_the_model, **layout):
    return {"layout": LAYOUT | layout, RATE: times_the_model * answer_for(**layout)[RATE]}


def trust(variance):
    """The weight of a measurement against the model's own figure."""
    return (1 / variance) / (1 / variance + 1 / STACK_VARIANCE)


def assert_narrowed(before, after, variance):
    """Precisions add. An 80% range is 1.28 standard deviations each way."""
    low, high = before[f"{RATE}_low"] / before[RATE], before[f"{RATE}_high"] / before[RATE]
    prior_deviation = (log(high) - log(low)) / 2 / 1.28
    deviation = sqrt(1 / (1 / prior_deviation**2 + 1 / variance))
    assert log(after[f"{RATE}_low"] / after[RATE]) == close(log(low) * deviation / prior_deviation)
    assert log(after[f"{RATE}_high"] / after[RATE]) == close(log(high) * deviation / prior_deviation)


@pytest.mark.parametrize(
    ("change", "differences"),
    [
        ({}, 0),
        ({"gradient_accumulation_steps": 4}, 0),
        ({"gpu_count": 2}, 2),
        ({"gpu_count": 64}, 3),
        ({"per_device_batch_size": 8}, 2),
        ({"tensor_parallel_size": 4}, 2),
        ({"pipeline_parallel_size": 2}, 1),
        ({"context_parallel_size": 2}, 1),
        ({"sharding": "zero3"}, 1),
        ({"gradient_checkpointing": True}, 1),
        ({"offload": "all"}, 1),
        ({"gpu": "a100-80gb"}, 25),
        ({"gpu_count": 4, "sharding": "zero2", "gradient_checkpointing": True, "offload": "optimizer"}, 4),
    ],
)
def test_an_observation_counts_for_less_with_each_doubling_and_each_changed_setting(change, differences):
    variance = REPEAT_VARIANCE + differences * VARIANCE_PER_DIFFERENCE
    before, after = answer_for(), answer_for(measured(0.5, **change))
    assert after[RATE] / before[RATE] == close(0.5 ** trust(variance))
    assert_narrowed(before, after, variance)


def test_observations_are_averaged_by_their_precision_and_their_disagreement_widens_the_range():
    near, far = REPEAT_VARIANCE + VARIANCE_PER_DIFFERENCE, REPEAT_VARIANCE + 3 * VARIANCE_PER_DIFFERENCE
    near_share, far_share = far / (near + far), near / (near + far)
    mean = near_share * log(0.8) + far_share * log(1.5)
    disagreement = near_share * far_share * (log(1.5) - log(0.8)) ** 2
    before, after = answer_for(), answer_for(measured(0.8, gpu_count=4), measured(1.5, gpu_count=1))
    assert after[RATE] / before[RATE] == close(exp(mean * trust(near)))
    assert_narrowed(before, after, near + disagreement)


def test_repeating_an_observation_adds_no_certainty():
    once, thrice = answer_for(measured(0.5)), answer_for(*[measured(0.5)] * 3)
    for name in (RATE, f"{RATE}_low", f"{RATE}_high"):
        assert thrice[name] == close(once[name])


def test_every_time_and_rate_is_scaled_alike():
    factor = 2 ** trust(REPEAT_VARIANCE)
    before, after = answer_for(), answer_for(measured(2))
    for name in ("step_seconds", "compute_seconds", "communication_seconds", "idle_seconds"):
        assert after[name] == close(before[name] / factor)
    for name in ("examples_per_second", "model_flops_utilization"):
        assert after[name] == close(before[name] * factor)
    for name in ("flops_per_step", "scaling_efficiency"):
        assert after[name] == before[name]
    assert after["assumptions"][-1] == f"The observations scale the model's speed by {factor:.3g}."


def test_an_observation_without_a_gpu_is_of_the_requests():
    seen = measured(0.5)
    assert answer_for(seen | {"layout": LAYOUT | {"gpu": None}}) == answer_for(seen)
