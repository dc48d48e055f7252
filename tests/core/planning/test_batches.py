"""How the target batch is split. docs/calls.md: it is missed only when no exact layout fits, never to save time."""

import pytest

from tests.cases import call, codes
from tests.core.planning.toy import JOB, LLAMA, TARGET, ask, batch_of, best, memory, offer, room_for, run_by

EIGHT = offer(gpus_per_node=8)
NO_CHECKPOINTING = {"gradient_checkpointing": False}


def test_the_micro_batch_is_the_largest_that_fits():
    needed = memory(per_device_batch_size=4, gradient_accumulation_steps=4)["required_bytes"]
    assert batch_of(best()) == (16, 1, 1)
    assert batch_of(best(fixed=NO_CHECKPOINTING | room_for(needed))) == (4, 4, 1)
    assert batch_of(best(fixed=NO_CHECKPOINTING | room_for(needed - 1))) == (2, 8, 1)


def test_micro_batches_go_up_to_4096():
    job = JOB | {"sequence_length": 2}
    assert batch_of(best(job=job, target_batch_size=8192)) == (4096, 2, 1)
    assert batch_of(best(job=job, target_batch_size=4097)) == (241, 17, 1)


def test_a_prime_target_is_kept_even_if_it_misses_the_deadline():
    answer = ask(EIGHT, target_batch_size=13, objective="fastest")
    assert batch_of(answer["plan"]) == (13, 1, 1)
    assert "target_not_exact" not in codes(answer["warnings"])
    late = ask(EIGHT, target_batch_size=13, deadline_hours=answer["plan"]["hours"] / 2)
    assert codes(late["blockers"]) == ["deadline"]


@pytest.mark.parametrize(
    ("fixed", "expected"),
    [
        ({"per_device_batch_size": 2}, (2, 4, 2)),
        ({"gradient_accumulation_steps": 2}, (4, 2, 2)),
        ({"per_device_batch_size": 4, "gradient_accumulation_steps": 4}, (4, 4, 1)),
    ],
)
def test_a_fixed_factor_of_the_batch_sets_the_others(fixed, expected):
    assert batch_of(best(offer(gpus_per_node=2), fixed=fixed, objective="fastest")) == expected


@pytest.mark.parametrize(
    ("fixed", "expected", "size"),
    [
        ({"gpu_count": 3}, (6, 1, 3), 18),
        ({"gpu_count": 2, "per_device_batch_size": 3}, (3, 3, 2), 18),
        ({"gpu_count": 1, "gradient_accumulation_steps": 5}, (4, 5, 1), 20),
        ({"gpu_count": 1, "per_device_batch_size": 2, "gradient_accumulation_steps": 3}, (2, 3, 1), 6),
        ({"gpu_count": 40}, (1, 1, 40), 40),
    ],
)
def test_a_batch_that_fixed_makes_inexact_overshoots_as_little_as_it_can(fixed, expected, size):
    answer = ask(offer(gpus_per_node=8, max_node_count=5), fixed=fixed)
    assert batch_of(answer["plan"]) == expected
    assert answer["plan"]["effective_batch_size"] == size
    message = f"No layout that fits makes a batch of exactly 16; the plan's is {size}."
    assert {"code": "target_not_exact", "message": message} in answer["warnings"]


def test_the_target_is_missed_when_only_an_inexact_layout_fits():
    """A batch of 13 is exact on one GPU or thirteen, but the model needs four, and the node has no more."""
    layout = {"sharding": "fsdp", "gradient_checkpointing": True, "per_device_batch_size": 1}
    job = JOB | {"hf_config": LLAMA | {"num_hidden_layers": 16}}
    needed = memory(job, gpu_count=4, gradient_accumulation_steps=4, **layout)["required_bytes"]
    answer = ask(offer(gpus_per_node=4), job=job, target_batch_size=13, fixed=layout | room_for(needed))
    assert batch_of(answer["plan"]) == (1, 4, 4)
    assert "target_not_exact" in codes(answer["warnings"])


def most_gpus(per_node, target, micro_batch, **fields):
    """The GPUs of the fastest plan where the micro batch does not divide the target."""
    nodes = offer(gpus_per_node=per_node, max_node_count=None)
    fixed = {"per_device_batch_size": micro_batch}
    plan = best(
        nodes, target_batch_size=target, fixed=fixed, objective="fastest", run={"dataset_examples": 10**8}, **fields
    )
    return plan["layout"]["gpu_count"]


@pytest.mark.parametrize(
    ("per_node", "allowed", "gpus"),
    [
        (8, 1, 1),
        (8, 7, 7),
        (16, 15, 7),
        (8, 15, 8),
        (2, 3, 2),
        (2, 7, 6),
        (1, 4, 4),
        (1, 9, 8),
        (1, 11, 10),
        (1, 19, 16),
        (1, 31, 28),
        (2, 100, 96),
    ],
)
def test_inexact_plans_try_part_of_a_node_then_up_to_eight_nodes_then_doublings_of_five_to_eight(
    per_node, allowed, gpus
):
    """The target is so large that every miss is negligible."""
    assert most_gpus(per_node, target=100_001, micro_batch=2, max_gpu_count=allowed) == gpus


def test_an_inexact_plan_has_fewer_than_two_gpus_for_each_example_of_the_target():
    layout = {"sharding": "fsdp", "gradient_checkpointing": True, "per_device_batch_size": 1}
    fixed = layout | room_for(memory(gpu_count=8, **layout)["required_bytes"])
    assert batch_of(best(EIGHT, target_batch_size=5, fixed=fixed)) == (1, 1, 8)
    assert not ask(EIGHT, target_batch_size=4, fixed=fixed)["feasible"]


@pytest.mark.parametrize("objective", ["cheapest", "fastest", "fewest_gpus"])
def test_an_inexact_target_is_not_traded_for_time(objective):
    """The least multiple of 3 above 100 is 102, which is 2 x 3 x 17."""
    request = {"job": {"model": "Llama-3.1-8B", "sequence_length": 2048}, "run": {"dataset_examples": 100_000}}
    fixed = {"per_device_batch_size": 3}
    plan = call("plan", request, gpus=["h100"], target_batch_size=100, fixed=fixed, objective=objective)["plan"]
    assert plan["effective_batch_size"] == 102


def test_an_inexact_target_is_not_traded_for_a_deadline():
    request = {"target_batch_size": 100, "fixed": {"per_device_batch_size": 3}, "objective": "fastest"}
    late = ask(EIGHT, **request, deadline_hours=0.9 * best(EIGHT, **request)["hours"])
    assert codes(late["blockers"]) == ["deadline"]
    assert late["nearest_miss"]["effective_batch_size"] == 102


@pytest.mark.parametrize(("target", "gpus"), [(599, 7), (601, 8)])
def test_misses_within_a_hundredth_of_the_target_count_as_equal(target, gpus):
    """Micro batches of 2 make 602 on seven GPUs and 608 on eight. The least misses are 600 and 602."""
    assert most_gpus(8, target, micro_batch=2, max_gpu_count=8) == gpus


def test_ranks_are_the_gpus_over_the_splits():
    fixed = {"gpu_count": 8, "tensor_parallel_size": 2, "pipeline_parallel_size": 1, "context_parallel_size": 2}
    plan = best(EIGHT, run=run_by("megatron"), fixed=fixed | {"per_device_batch_size": 2})
    assert batch_of(plan) == (2, 4, 8)
    assert plan["effective_batch_size"] == TARGET


def test_splits_let_more_gpus_share_a_step_than_it_has_examples():
    job = JOB | {"sequence_length": 8192}
    plan = best(EIGHT, job=job, run=run_by("megatron"), target_batch_size=1, objective="fastest")
    assert batch_of(plan) == (1, 1, 8)


def test_a_pipeline_takes_small_micro_batches_to_shorten_its_bubble():
    job = JOB | {"sequence_length": 4096}
    fixed = {"gpu_count": 4, "pipeline_parallel_size": 4}
    plan = best(EIGHT, job=job, run=run_by("megatron"), fixed=fixed)
    assert batch_of(plan) == (1, 16, 4)
    assert best(EIGHT, job=job, run=run_by("megatron"), fixed=fixed, deadline_hours=plan["hours"] * (1 + 1e-9)) == plan
