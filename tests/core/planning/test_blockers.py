"""With no feasible plan, `blockers` say what would have to change, and `nearest_miss` is the closest layout."""

from math import ceil

import pytest

from tests.cases import codes
from tests.core.planning.toy import JOB, LLAMA, TARGET, ask, batch_of, best, memory, offer, run_by

CHEAP = offer("cheap")
QUICK = offer("quick", "fast", usd_per_hour=8)  # It takes a quarter of the time, and twice the money.
MORE_GPUS = ", or allow more or faster GPUs; a larger target_batch_size lets more GPUs share a step"


def rounded_up(figure):
    return f"{ceil(figure * 100) / 100:.2f}"


def test_a_missed_deadline_names_the_fastest_plans_hours():
    answer = ask(CHEAP, QUICK, deadline_hours=0.01)
    hours = rounded_up(best(QUICK)["hours"])
    message = f"The nearest plan misses the deadline. Raise deadline_hours from 0.01 to {hours}{MORE_GPUS}."
    assert answer["blockers"] == [{"code": "deadline", "message": message}]
    assert answer["nearest_miss"] == best(QUICK) | {"configs": []}
    assert not answer["feasible"]
    assert "plan" not in answer


def test_a_broken_budget_names_the_cheapest_plans_cost():
    answer = ask(CHEAP, QUICK, budget_usd=0.01)
    cost = best(CHEAP)["cost_usd"]
    message = f"The nearest plan costs ${cost:.2f}. Raise budget_usd from 0.01 to {rounded_up(cost)}."
    assert answer["blockers"] == [{"code": "budget", "message": message}]
    assert answer["nearest_miss"]["instance"] == "cheap"


@pytest.mark.parametrize(
    ("deadline", "budget", "nearest", "blockers"),
    [
        (0.9, 1.1, "cheap", ["deadline"]),
        (0.3, 1.5, "quick", ["budget"]),
        (0.9, 0.9, "cheap", ["deadline", "budget"]),
        (0.2, 1.5, "quick", ["deadline", "budget"]),
    ],
)
def test_the_nearest_miss_overruns_its_worse_limit_by_the_least(deadline, budget, nearest, blockers):
    """The limits are multiples of the cheap plan's hours and cost."""
    cheap = best(CHEAP)
    answer = ask(CHEAP, QUICK, deadline_hours=deadline * cheap["hours"], budget_usd=budget * cheap["cost_usd"])
    assert answer["nearest_miss"]["instance"] == nearest
    assert codes(answer["blockers"]) == blockers
    if nearest == "cheap":
        assert MORE_GPUS not in answer["blockers"][0]["message"]


@pytest.mark.parametrize(
    ("kept", "figure", "broken", "code"),
    [("deadline_hours", "hours", "budget_usd", "budget"), ("budget_usd", "cost_usd", "deadline_hours", "deadline")],
)
def test_a_limit_that_is_met_exactly_is_no_blocker(kept, figure, broken, code):
    assert codes(ask(**{kept: best()[figure], broken: 0.01})["blockers"]) == [code]


def test_a_budget_needs_a_price():
    unpriced = offer("unpriced", "fast", usd_per_hour=None)
    assert codes(ask(unpriced, budget_usd=1e6)["blockers"]) == ["no_price"]
    assert codes(ask(unpriced, deadline_hours=0.01)["blockers"]) == ["deadline"]
    assert codes(ask(unpriced, CHEAP, budget_usd=0.01)["blockers"]) == ["budget"]


LARGE = JOB | {"hf_config": LLAMA | {"num_hidden_layers": 400}}  # Its state alone is about 400 GB.
LEANEST = {"per_device_batch_size": 1, "gradient_checkpointing": True}


@pytest.mark.parametrize("limits", [{}, {"deadline_hours": 1}])
def test_where_nothing_fits_the_nearest_miss_is_the_leanest_layout_on_the_most_gpus(limits):
    answer = ask(offer("pair", gpus_per_node=2), offer("four", max_node_count=4), job=LARGE, **limits)
    layout = LEANEST | {"gpu_count": 4, "gpus_per_node": 1, "gradient_accumulation_steps": 4}
    needed = min(memory(LARGE, **layout, sharding=each)["required_bytes"] for each in ("zero3", "fsdp"))
    miss = answer["nearest_miss"]
    assert (miss["instance"], miss["memory"]["required_bytes"]) == ("four", needed)
    assert layout.items() <= miss["layout"].items()
    assert miss["memory"]["remedies"] == memory(LARGE, **miss["layout"])["remedies"]
    assert codes(answer["blockers"]) == ["memory"]
    sizes = f"needs {needed / 2**30:.2f} GiB on each of 4 slow GPUs, which have 64.00 GiB."
    assert sizes in answer["blockers"][0]["message"]


def test_the_nearest_miss_is_the_one_that_overfills_its_gpu_by_the_least_share():
    """Two 24 GB cards each need half of what one 80 GB card does, but have under a third of its memory."""
    answer = ask(offer("small", "l4", gpus_per_node=2), offer("large", "h100"), job=LARGE)
    assert answer["nearest_miss"]["instance"] == "large"


def test_the_nearest_miss_keeps_what_is_fixed_and_may_split_the_model():
    fixed = {"gradient_checkpointing": False, "tensor_parallel_size": 2, "pipeline_parallel_size": 2}
    answer = ask(offer(gpus_per_node=4), job=LARGE, run=run_by("megatron"), fixed=fixed)
    assert fixed.items() <= answer["nearest_miss"]["layout"].items()
    assert batch_of(answer["nearest_miss"]) == (1, TARGET, 4)


def test_too_little_data_for_one_step_is_a_blocker():
    answer = ask(run={"dataset_examples": TARGET - 1, "trainer": "torchtune"}, job=JOB | {"lora_rank": 8})
    assert answer["blockers"] == [
        {"code": "no_steps", "message": "The trainer would take no step. Lower target_batch_size, or give more data."}
    ]
    assert codes(answer["warnings"]) == ["field_ignored"]


def test_a_layout_that_the_trainer_cannot_run_is_a_blocker():
    assert codes(ask(run=run_by("megatron"), fixed={"offload": "optimizer"})["blockers"]) == ["no_layout"]
