"""The rates, scaling efficiency, explanation, assumptions and refusals of an answer, as throughput.proto has them."""

import pytest

from tests.cases import call
from tests.core.speed.toy import (
    ARITHMETIC,
    ATTENTION_FLOPS,
    BEST_MATMUL,
    BF16,
    DPO,
    JOB,
    LAYER_FLOPS,
    LAYERS,
    LENGTH,
    NVLINK,
    PARAMETERS,
    ROW_SECONDS,
    close,
    estimate,
)
from trainplan import InvalidRequestError

ALWAYS_ASSUMED = "Rows are as long as sequence_length, and data loading, evaluation and saving take no time."


def test_rates_are_a_steps_examples_and_tokens_over_its_seconds():
    layout = {"gpu_count": 10, "tensor_parallel_size": 2, "per_device_batch_size": 3, "gradient_accumulation_steps": 7}
    examples, step = 5 * 3 * 7, 3 * 7 * ROW_SECONDS / 2
    answer = estimate(ARITHMETIC, **layout, gpus_per_node=10)
    assert answer.step_seconds == close(step)
    assert answer.examples_per_second == close(examples / step)
    assert answer.tokens_per_second_per_gpu == close(examples * LENGTH / step / 10)


def test_a_dpo_example_has_the_tokens_of_both_rows():
    answer = estimate(ARITHMETIC, DPO)
    assert answer.examples_per_second == close(1 / answer.step_seconds)
    assert answer.tokens_per_second_per_gpu == close(2 * LENGTH / answer.step_seconds)


def test_an_image_counts_as_one_token():
    answer = call("throughput", job={"model": "vit-base-patch16-224"}, layout={"gpu": "h100"})
    assert answer["tokens_per_second_per_gpu"] == close(1 / answer["step_seconds"])
    assert answer["assumptions"][-1].startswith("An image counts as one token.")


def test_scaling_efficiency_is_one_gpus_time_over_the_clusters():
    """ZeRO-1 makes three rings that nothing hides. The lone GPU has the same batch, and recomputes too."""
    recomputing = (LAYERS * LAYER_FLOPS + ATTENTION_FLOPS) / BEST_MATMUL
    alone = 3 * 5 * (ROW_SECONDS + recomputing)
    transfers = 3 * PARAMETERS * BF16 * (3 / 4) / NVLINK
    layout = {"per_device_batch_size": 3, "gradient_accumulation_steps": 5, "gradient_checkpointing": True}
    answer = estimate(ARITHMETIC | {"nvlink_share": 1}, gpu_count=4, sharding="zero1", **layout)
    assert answer.scaling_efficiency == close(alone / (alone + transfers))


def test_a_pipelines_scaling_efficiency_is_the_share_outside_its_bubble():
    """Huang et al., GPipe, section 2.3."""
    answer = estimate(ARITHMETIC, gpu_count=8, pipeline_parallel_size=4, gradient_accumulation_steps=7)
    assert answer.scaling_efficiency == close(7 / (7 + 4 - 1))


def test_scaling_efficiency_stops_at_one_where_sharding_shortens_the_update():
    assert estimate({"bandwidth_share": 1}, gpu_count=4, sharding="fsdp").scaling_efficiency == 1


def test_the_explanation_has_the_answers_figures():
    on = ARITHMETIC | {"nvlink_share": 1, "layer_seconds": 1e-3}
    answer = estimate(on, explain=True, gpu_count=4, sharding="zero1", per_device_batch_size=3)
    shown = {row.quantity: float(row.value.replace(",", "")) for row in answer.explanation}
    figures = {
        "TFLOPs per step": answer.flops_per_step / 1e12,
        "compute seconds": answer.compute_seconds,
        "communication seconds": answer.communication_seconds,
        "idle seconds": answer.idle_seconds,
        "step seconds": answer.step_seconds,
        "tokens a second per GPU": answer.tokens_per_second_per_gpu,
    }
    assert shown == pytest.approx(figures, rel=1e-5)
    assert answer.explanation[-1].formula == f"{4 * 3 * LENGTH:,} tokens / {answer.step_seconds:.6g} s / 4 GPUs"
    assert not estimate(on).explanation


@pytest.mark.parametrize("layout", [{"gpu_count": 8}, {"gpu_count": 16, "network_gbps": 100}])
def test_no_network_is_assumed_on_one_node_or_where_it_is_given(layout):
    assert list(estimate(ARITHMETIC, **layout).assumptions) == [ALWAYS_ASSUMED]


H100 = {"gpu": "h100"}
NO_FLOPS = {"custom_gpu": {"memory_bytes": "80GiB", "memory_bandwidth_gb_s": 1000}}
NO_BANDWIDTH = {"custom_gpu": {"memory_bytes": "80GiB", "dense_half_tflops": 100}}


@pytest.mark.parametrize(
    ("layout", "observation", "field"),
    [
        ({}, None, "layout.gpu"),
        (NO_FLOPS, None, "layout.custom_gpu.dense_half_tflops"),
        (NO_BANDWIDTH, None, "layout.custom_gpu.memory_bandwidth_gb_s"),
        (H100, {"tokens_per_second_per_gpu": 1}, "observations[0].layout"),
        (H100, {"layout": H100}, "observations[0].tokens_per_second_per_gpu"),
        (H100, {"layout": {"gpu": "abacus"}}, "observations[0].layout.gpu"),
        (H100, {"layout": NO_FLOPS}, "observations[0].layout.custom_gpu.dense_half_tflops"),
        (H100, {"layout": {"gpu_count": 3, "tensor_parallel_size": 2}}, "observations[0].layout.gpu_count"),
    ],
)
def test_a_refusal_names_the_field(layout, observation, field):
    with pytest.raises(InvalidRequestError) as refusal:
        call("throughput", job=JOB, layout=layout, observations=[observation] if observation else [])
    assert refusal.value.fields == (field,)
