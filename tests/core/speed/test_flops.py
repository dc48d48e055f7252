"""The model's FLOPs in a step, and the utilization and rates that are reported from them."""

import pytest

from tests.core.speed.toy import (
    ARITHMETIC,
    ATTENTION_FLOPS,
    ATTENTION_WEIGHTS,
    DPO,
    EXPERTS,
    EXPERTS_PER_TOKEN,
    HEAD_WEIGHTS,
    HIDDEN,
    LAYER_WEIGHTS,
    LAYERS,
    LENGTH,
    LLAMA,
    LORA,
    LORA_PARAMETERS,
    MATMUL_FLOPS,
    MIXTRAL,
    MLP,
    MLP_WEIGHTS,
    PEAK,
    RANK,
    ROW_SECONDS,
    close,
    estimate,
)


def flops(job=None, **layout):
    return estimate(ARITHMETIC, job, **layout).flops_per_step


def test_a_step_is_three_forward_passes():
    """Kaplan et al., Scaling Laws, section 2.1: 6 FLOPs for each weight and token. Looking up an embedding is free."""
    weights = LAYERS * LAYER_WEIGHTS + HEAD_WEIGHTS
    attention = 6 * LAYERS * HIDDEN * LENGTH
    assert flops() == LENGTH * (6 * weights + attention)


def test_a_tied_head_is_multiplied_all_the_same():
    assert flops({"hf_config": LLAMA | {"tie_word_embeddings": True}}) == 3 * (MATMUL_FLOPS + ATTENTION_FLOPS)


def test_every_example_of_the_step_counts_once():
    """throughput.proto: the FLOPs are those of all GPUs. Two GPUs that split a model work on the same examples."""
    layout = {"gpu_count": 10, "tensor_parallel_size": 2, "per_device_batch_size": 3, "gradient_accumulation_steps": 7}
    examples = 5 * 3 * 7
    assert flops(**layout) == examples * 3 * (MATMUL_FLOPS + ATTENTION_FLOPS)


def test_recomputation_does_not_count():
    """Chowdhery et al., PaLM, section 4.1: model FLOPs leave out rematerialisation."""
    assert flops(gradient_checkpointing=True) == 3 * (MATMUL_FLOPS + ATTENTION_FLOPS)


def test_only_the_routed_experts_count():
    """Jiang et al., Mixtral of Experts, section 2.1: a token goes through the router and two of the eight experts."""
    router = HIDDEN * EXPERTS
    active_weights = LAYERS * (ATTENTION_WEIGHTS + router + EXPERTS_PER_TOKEN * MLP_WEIGHTS) + HEAD_WEIGHTS
    assert flops({"hf_config": MIXTRAL}) == 6 * active_weights * LENGTH + 3 * ATTENTION_FLOPS


@pytest.mark.parametrize("window", [100, LENGTH, 5000])
def test_flash_attention_skips_keys_outside_the_sliding_window(window):
    """Jiang et al., Mistral 7B, section 2. As in the causal triangle, the pairs on the diagonal count as halves."""
    pairs = sum(min(position + 0.5, window) for position in range(LENGTH))
    attention = LAYERS * 4 * HIDDEN * pairs
    mistral = LLAMA | {"model_type": "mistral", "sliding_window": window}
    assert flops({"hf_config": mistral}) == 3 * (MATMUL_FLOPS + attention)


def test_only_the_sliding_layers_have_a_window():
    """Gemma 2's report, section 2: local and global attention alternate."""
    window = 100
    local_pairs = sum(min(position + 0.5, window) for position in range(LENGTH))
    global_pairs = LENGTH**2 / 2
    attention = LAYERS / 2 * 4 * HIDDEN * (local_pairs + global_pairs)
    gemma = LLAMA | {"model_type": "gemma2", "head_dim": 128, "sliding_window": window}
    assert flops({"hf_config": gemma}) == 3 * (MATMUL_FLOPS + attention)


def test_an_encoder_attends_both_ways():
    """Devlin et al., BERT, section 3: each token sees all others. The pooler and classifier see one token."""
    labels, length = 2, 128
    bert = {"model_type": "bert", "num_hidden_layers": LAYERS, "hidden_size": HIDDEN, "intermediate_size": MLP}
    layer = 2 * (4 * HIDDEN * HIDDEN + 2 * HIDDEN * MLP) * length + 4 * HIDDEN * length**2
    head = 2 * (HIDDEN + 1) * (HIDDEN + labels)
    job = {"hf_config": bert | {"num_attention_heads": 8}, "sequence_length": length, "attention": "sdpa"}
    assert flops(job) == pytest.approx(3 * (LAYERS * layer + head), rel=1e-6)


def test_frozen_weights_need_no_gradient_of_their_own():
    """Hu et al., LoRA, section 4.1. Backward stops at the first adapter, which is on the first layer's last matrix."""
    forward = LAYERS * LAYER_WEIGHTS + HEAD_WEIGHTS + LORA_PARAMETERS
    before_the_first_adapter = LAYER_WEIGHTS + RANK * MLP
    input_gradients = forward - before_the_first_adapter
    weight_gradients = LORA_PARAMETERS
    matmuls = 2 * LENGTH * (forward + input_gradients + weight_gradients)
    # The first layer's attention has no backward pass either, but the model charges it one.
    assert flops(LORA) == matmuls + 3 * ATTENTION_FLOPS


def test_dpo_runs_two_rows_through_the_policy_and_the_reference():
    """Rafailov et al., DPO, equation 7: a chosen and a rejected row, with no gradient through the reference."""
    policy, reference = 3, 1
    assert flops(DPO) == 2 * (policy + reference) * (MATMUL_FLOPS + ATTENTION_FLOPS)


@pytest.mark.parametrize(("model", "multiply_adds"), [("resnet-50", 4.09e9), ("vit-base-patch16-224", 17.56e9)])
def test_image_models_have_their_published_flops(model, multiply_adds):
    """torchvision's table of classification weights, whose "GFLOPS" are the multiply-adds of one forward pass."""
    job = {"hf_config": None, "model": model, "sequence_length": None, "attention": None}
    assert flops(job) == pytest.approx(3 * 2 * multiply_adds, rel=0.015)  # The pixels need no gradient.


def test_utilization_is_the_models_flops_over_the_peak():
    """Chowdhery et al., PaLM, appendix B."""
    answer = estimate(ARITHMETIC, gpu_count=4, per_device_batch_size=3)
    row_flops = 3 * (MATMUL_FLOPS + ATTENTION_FLOPS)
    assert answer.model_flops_utilization == close(row_flops / ROW_SECONDS / PEAK)
