"""What tensor, context and pipeline parallelism send, and how long a pipeline's stages wait for each other."""

import pytest

from tests.core.speed.toy import (
    ARITHMETIC,
    ATTENTION_FLOPS,
    BEST_MATMUL,
    BF16,
    DPO,
    HIDDEN,
    KEY_WIDTH,
    LAYER_FLOPS,
    LAYERS,
    LENGTH,
    LLAMA,
    NVLINK,
    ROW_SECONDS,
    checkpointing,
    close,
    estimate,
)

ROWS = 3
ACTIVATIONS = ROWS * LENGTH * HIDDEN * BF16  # bytes of one micro batch between two layers
KEYS_AND_VALUES = ROWS * LENGTH * 2 * KEY_WIDTH * BF16
NETWORK = 50e9  # bytes a second, which is 400 Gb/s


def waiting(constants, job=None, **layout):
    """Seconds for one more micro batch's activations. Gradients do not grow with the batch, so they cancel."""
    on = {"nvlink_share": 1, "network_share": 1} | constants
    once, twice = (
        estimate(on, job, per_device_batch_size=rows, network_gbps=400, **layout).communication_seconds
        for rows in (ROWS, 2 * ROWS)
    )
    return twice - once


def ring(size, gpus, bytes_per_second=NVLINK):
    """An all-gather or a reduce-scatter, as in NVIDIA's nccl-tests, doc/PERFORMANCE.md."""
    return size * (gpus - 1) / gpus / bytes_per_second


@pytest.mark.parametrize(
    ("job", "layout", "passes"),
    [
        ({}, {}, 2),
        ({}, checkpointing("full"), 3),
        ({}, checkpointing("selective"), 2.5),
        (DPO, {}, 2 * 3),  # Both rows go through the reference too.
    ],
)
def test_tensor_parallelism_all_reduces_twice_in_each_pass_through_a_layer(job, layout, passes):
    """Shoeybi et al., Megatron-LM, figure 4."""
    all_reduce = 2 * ring(ACTIVATIONS, 4)
    found = waiting({"tensor_exposed": 1}, job, gpu_count=4, tensor_parallel_size=4, **layout)
    assert found == close(LAYERS * passes * 2 * all_reduce)


def test_a_fixed_share_of_tensor_parallelisms_transfers_shows_however_long_computing_takes():
    """constants.py, tensor_exposed."""
    found = waiting({"tensor_exposed": 0.4, "matmul_share": 0.01}, gpu_count=2, tensor_parallel_size=2)
    assert found == close(0.4 * LAYERS * 4 * 2 * ring(ACTIVATIONS, 2))


def test_tensor_parallelism_that_leaves_its_node_uses_the_network():
    all_reduce = 2 * (ring(ACTIVATIONS, 2) + ring(ACTIVATIONS / 2, 2, NETWORK / 2))
    found = waiting({"tensor_exposed": 1}, gpu_count=4, gpus_per_node=2, tensor_parallel_size=4)
    assert found == close(LAYERS * 4 * all_reduce)


@pytest.mark.parametrize(("layout", "rounds"), [({}, 3), (checkpointing("full"), 4)])
def test_context_parallelism_sends_keys_and_values_round_in_each_pass_and_their_gradients_back(layout, rounds):
    """Liu et al., Ring Attention, section 3."""
    found = waiting({}, gpu_count=4, context_parallel_size=4, **layout)
    assert found == close(LAYERS * rounds * ring(KEYS_AND_VALUES, 4))


def test_computing_hides_context_parallelisms_transfers():
    """Liu et al., Ring Attention, section 3."""
    assert waiting({"matmul_share": 0.01}, gpu_count=4, context_parallel_size=4) == close(0)


def test_tensor_and_context_parallelism_shrink_each_others_transfers():
    """Tensor-parallel ranks are neighbours, so here they fill a node and the keys cross the network."""
    tensor = LAYERS * 4 * 2 * ring(ACTIVATIONS / 3, 2)
    context = LAYERS * 3 * ring(KEYS_AND_VALUES / 2, 3, NETWORK / 2)
    layout = {"gpu_count": 6, "gpus_per_node": 2, "tensor_parallel_size": 2, "context_parallel_size": 3}
    assert waiting({"tensor_exposed": 1}, **layout) == close(tensor + context)


@pytest.mark.parametrize(("per_node", "bytes_per_second"), [(4, NVLINK), (2, NETWORK / 2)])
def test_a_stage_sends_activations_on_and_gradients_back(per_node, bytes_per_second):
    """Narayanan et al., Efficient Large-Scale Training, section 3.2."""
    found = waiting({}, gpu_count=4, gpus_per_node=per_node, pipeline_parallel_size=4)
    assert found == close(2 * ACTIVATIONS / bytes_per_second)


def test_each_tensor_parallel_rank_of_a_stage_sends_its_own_part():
    """Narayanan et al., section 4.1, the scatter and gather optimisation."""
    between_stages = 2 * ACTIVATIONS / 4 / NVLINK
    inside_a_stage = LAYERS / 2 * 4 * 2 * ring(ACTIVATIONS, 4)
    found = waiting({"tensor_exposed": 1}, gpu_count=8, tensor_parallel_size=4, pipeline_parallel_size=2)
    assert found == close(between_stages + inside_a_stage)


LAYER_SECONDS = (3 * LAYER_FLOPS + 3.5 * ATTENTION_FLOPS / LAYERS) / BEST_MATMUL


def pipeline(stages, micro_batches, on=ARITHMETIC, job=None):
    return estimate(on, job, gpu_count=stages, pipeline_parallel_size=stages, gradient_accumulation_steps=micro_batches)


@pytest.mark.parametrize(("stages", "micro_batches"), [(2, 1), (2, 7), (4, 7)])
def test_a_pipeline_idles_while_it_fills_and_drains(stages, micro_batches):
    """Narayanan et al., section 2.2.1: the bubble is as long as one micro batch for each stage but one."""
    stage = ROW_SECONDS / stages
    answer = pipeline(stages, micro_batches)
    assert answer.compute_seconds == close(micro_batches * stage)
    assert answer.idle_seconds == close((stages - 1) * stage)


def test_the_bubble_holds_transfers_too():
    stage = ROW_SECONDS / 4 + 2 * LENGTH * HIDDEN * BF16 / NVLINK
    assert pipeline(4, 7, ARITHMETIC | {"nvlink_share": 1}).step_seconds == close((7 + 4 - 1) * stage)


def test_the_stage_with_the_most_layers_sets_the_pace():
    """docs/formulas.md, "Pipeline". Of three stages for four layers, one has two."""
    answer = pipeline(3, 7)
    assert answer.step_seconds == close((7 + 3 - 1) * 2 * LAYER_SECONDS)
    assert answer.compute_seconds == close(7 * ROW_SECONDS / 3)


def test_a_head_that_outweighs_the_layers_sets_the_pace():
    vocabulary = 200_000
    head = 6 * vocabulary * HIDDEN * LENGTH / BEST_MATMUL
    job = {"hf_config": LLAMA | {"vocab_size": vocabulary}}
    assert pipeline(2, 7, job=job).step_seconds == close((7 + 2 - 1) * head)
