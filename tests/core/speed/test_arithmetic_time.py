"""How long matmuls and attention take. The source is docs/formulas.md, "Speed", unless a test names another."""

from math import sqrt

import pytest

from tests.core.speed.toy import (
    ARITHMETIC,
    ATTENTION_FLOPS,
    ATTENTION_WEIGHTS,
    BALANCE,
    BEST_MATMUL,
    DPO,
    EXPERTS,
    EXPERTS_PER_TOKEN,
    FULL_PRECISION,
    HEAD_WEIGHTS,
    HIDDEN,
    KEY_WIDTH,
    LAYER_FLOPS,
    LAYERS,
    LENGTH,
    LLAMA,
    MATMUL_FLOPS,
    MIXED,
    MIXTRAL,
    MLP_WEIGHTS,
    PEAK,
    ROW_SECONDS,
    checkpointing,
    close,
    estimate,
    seconds,
)

ATTENTION_ALONE = {"attention_share": 0.25}
ATTENTION_RATE = 0.25 * PEAK / sqrt(BALANCE)
FLOPS_AS_RUN = 3 * MATMUL_FLOPS + 3.5 * ATTENTION_FLOPS


def slowdown(constants, job=None, **layout):
    """The seconds that these constants add to a step."""
    return seconds(ARITHMETIC | constants, job, **layout) - seconds(ARITHMETIC, job, **layout)


def test_matmuls_run_at_a_share_of_the_best_measured_rate():
    answer = estimate({"matmul_share": 0.5}, per_device_batch_size=3)
    assert answer.compute_seconds == close(3 * FLOPS_AS_RUN / (0.5 * BEST_MATMUL))
    assert answer.step_seconds == close(answer.compute_seconds)


def test_a_card_with_no_measured_rate_reaches_the_a100s_share_of_its_peak():
    """Bekman, Machine Learning Engineering: an A100 80GB reaches 271.2 of 312 TFLOPS, which is 87%."""
    assert seconds(ARITHMETIC, gpu={"achievable_matmul_tflops": None}) == close(FLOPS_AS_RUN / (0.87 * PEAK))


@pytest.mark.parametrize(("fp32_tflops", "peak"), [(20, 20e12), (None, PEAK * 19.5 / 312)])
def test_fp32_runs_without_tensor_cores(fp32_tflops, peak):
    """NVIDIA's A100 data sheet has 19.5 TFLOPS in fp32 to 312 in 16 bits. That ratio stands in for a missing figure."""
    job = FULL_PRECISION | {"hf_config": LLAMA | {"num_key_value_heads": 8}}
    wider_keys_and_values = LAYERS * 2 * HIDDEN * (HIDDEN - KEY_WIDTH)
    flops = FLOPS_AS_RUN + 6 * wider_keys_and_values * LENGTH
    answer = estimate(ARITHMETIC, job, {"fp32_tflops": fp32_tflops})
    assert answer.step_seconds == close(flops / (0.87 * peak))
    assert answer.model_flops_utilization == close(answer.flops_per_step / answer.step_seconds / peak)


def test_mixed_precision_multiplies_in_16_bits():
    assert seconds(ARITHMETIC, MIXED, {"fp32_tflops": 20}) == close(ROW_SECONDS)


@pytest.mark.parametrize("batch", [1, 3])
def test_few_tokens_slow_a_matmul_down(batch):
    """At `half_speed_rows` tokens an A100's matmuls take twice as long. Other cards scale that by their balance."""
    tokens = batch * LENGTH
    at_full_speed = batch * 3 * MATMUL_FLOPS / BEST_MATMUL
    added = slowdown({"half_speed_rows": 900}, per_device_batch_size=batch)
    assert added == close(at_full_speed * BALANCE * 900 / tokens)


def test_a_dpo_pair_fills_a_matmul_with_both_its_rows():
    at_full_speed = 2 * 4 * MATMUL_FLOPS / BEST_MATMUL
    assert slowdown({"half_speed_rows": 900}, DPO) == close(at_full_speed * BALANCE * 900 / (2 * LENGTH))


def test_an_expert_sees_only_its_share_of_the_tokens():
    """The model gives every matmul of such a network the experts' rate, although attention's see all the tokens."""
    tokens_per_expert = LENGTH * EXPERTS_PER_TOKEN / EXPERTS
    layer_weights = ATTENTION_WEIGHTS + HIDDEN * EXPERTS + EXPERTS_PER_TOKEN * MLP_WEIGHTS
    at_full_speed = 6 * (LAYERS * layer_weights + HEAD_WEIGHTS) * LENGTH / BEST_MATMUL
    added = slowdown({"half_speed_rows": 900}, {"hf_config": MIXTRAL})
    assert added == close(at_full_speed * BALANCE * 900 / tokens_per_expert)


@pytest.mark.parametrize(("tensor", "width"), [(1, HIDDEN), (4, HIDDEN / 2)])
def test_a_narrow_model_slows_a_matmul_down(tensor, width):
    """A quarter of a square matrix is as large as a square one of half the width."""
    at_full_speed = 3 * MATMUL_FLOPS / tensor / BEST_MATMUL
    added = slowdown({"half_speed_width": 300}, gpu_count=tensor, tensor_parallel_size=tensor)
    assert added == close(at_full_speed * BALANCE * 300 / width)


def test_a_convolution_has_rows_enough_and_is_as_wide_as_its_first_stage():
    """He et al., Deep Residual Learning, table 1: ResNet-50's first stage has 256 channels."""
    resnet = {"hf_config": None, "model": "resnet-50", "sequence_length": None, "attention": None}
    at_full_speed = estimate(ARITHMETIC, resnet).flops_per_step / BEST_MATMUL
    added = slowdown({"half_speed_rows": 900, "half_speed_width": 300}, resnet)
    assert added == close(at_full_speed * BALANCE * 300 / 256)


def test_attention_runs_at_a_share_of_the_peak_and_its_backward_is_two_and_a_half_forwards():
    """Dao, FlashAttention-2, section 4.1."""
    assert seconds(ATTENTION_ALONE) == close((1 + 2.5) * ATTENTION_FLOPS / ATTENTION_RATE)


def test_four_times_the_flops_on_the_same_memory_only_double_attentions_rate():
    assert seconds(ATTENTION_ALONE, gpu={"dense_half_tflops": 400}) == close(seconds(ATTENTION_ALONE) / 2)


@pytest.mark.parametrize(
    "job",
    [
        {"attention": "eager"},
        {"attention": "sdpa", "hf_config": LLAMA | {"model_type": "mistral", "sliding_window": 100}},
    ],
)
def test_a_kernel_that_is_handed_a_mask_computes_every_pair(job):
    """transformers' masking_utils.py makes a dense mask for eager attention, and for SDPA past a sliding window."""
    every_pair = LAYERS * 4 * HIDDEN * LENGTH**2
    assert seconds(ATTENTION_ALONE, job) == close(3.5 * every_pair / ATTENTION_RATE)


@pytest.mark.parametrize(("policy", "share"), [(None, 1), ("full", 1), ("offload", 1), ("selective", 0.5)])
def test_checkpointing_runs_layers_forward_again_but_not_the_head(policy, share):
    """Chen et al., Training Deep Nets with Sublinear Memory Cost. layout.proto: selective is every second layer."""
    again = share * (LAYERS * LAYER_FLOPS + ATTENTION_FLOPS) / BEST_MATMUL
    assert estimate(ARITHMETIC, **checkpointing(policy)).compute_seconds == close(ROW_SECONDS + again)


def test_dpos_reference_is_one_more_forward_pass_of_both_rows():
    """Rafailov et al., DPO, equation 7."""
    reference = (MATMUL_FLOPS + ATTENTION_FLOPS) / BEST_MATMUL
    assert seconds(ARITHMETIC, DPO) == close(2 * (ROW_SECONDS + reference))


@pytest.mark.parametrize("split", ["tensor_parallel_size", "context_parallel_size"])
def test_gpus_that_split_a_row_share_its_arithmetic(split):
    assert seconds(ARITHMETIC, gpu_count=4, **{split: 4}) == close(ROW_SECONDS / 4)
