"""What a layer keeps for backward, under each precision, kernel, adapter and checkpoint policy.

Most figures are the growth of the breakdown when the model gains a layer, which leaves out the embedding and the head.
"""

from dataclasses import replace

import pytest

from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, TINY, WORDY, ask, part

LENGTH, BATCH = 512, 4
TOKENS = BATCH * LENGTH
HIDDEN, MLP, KEY_WIDTH, HEADS = WORDY.hidden, WORDY.mlp, WORDY.key_width, WORDY.heads
CHECKPOINTING = {"gradient_checkpointing": True}


def ask_long(model=WORDY, layout=None, **job):
    return ask(model, {"per_device_batch_size": BATCH} | (layout or {}), sequence_length=LENGTH, **job)


def added_by_a_layer(name, model=WORDY, layout=None, **job):
    deeper = replace(model, layers=model.layers + 1)
    return part(ask_long(deeper, layout, **job), name) - part(ask_long(model, layout, **job), name)


def test_a_bf16_layer():
    """PyTorch's derivatives.yaml says what each operation saves; by_hand.py names the tensors.

    A trace shows 8 bytes more for each token, the norms' two reciprocal roots, which the estimate leaves out.
    """
    assert WORDY.kept_by_a_layer == 20 * HIDDEN + 4 * KEY_WIDTH + 8 * MLP + 4 * HEADS
    for attention in ("sdpa", "flash_attention"):
        assert added_by_a_layer("activations", attention=attention, **PURE_BF16) == TOKENS * WORDY.kept_by_a_layer


@pytest.mark.parametrize("precision", ["bf16_mixed", "fp16_mixed"])
def test_mixed_precision_keeps_fp32_norms_and_a_16_bit_copy_for_each_matmul(precision):
    """Autocast casts a matmul's input anew each time, so q, k, v, gate and up each save their own."""
    norms = 2 * (FP32 + FP32) * HIDDEN
    casts = 5 * BF16 * HIDDEN
    assert added_by_a_layer("activations", precision=precision) == TOKENS * (norms + casts + WORDY.kept_inside)
    assert added_by_a_layer("weight_temporaries", precision=precision) == BF16 * WORDY.layer_matrix_parameters


@pytest.mark.parametrize("kernels", ["fused", "compiled"])
def test_fused_kernels_keep_only_their_inputs(kernels):
    """Liger's rms_norm saves its bf16 input, and its swiglu saves gate and up and recomputes the activation."""
    norms = 2 * (BF16 + BF16) * HIDDEN
    activation = BF16 * MLP
    expected = TOKENS * (norms + WORDY.kept_inside - activation)
    assert added_by_a_layer("activations", kernels=kernels, **PURE_BF16) == expected


def test_eager_attention_keeps_every_score_twice_and_repeats_the_keys():
    """transformers' eager_attention_forward takes softmax in fp32, casts it back, and calls repeat_kv first."""
    job = PURE_BF16 | {"attention": "eager"}
    assert added_by_a_layer("attention_scores", **job) == (FP32 + BF16) * BATCH * HEADS * LENGTH**2
    repeated_keys_and_values = 2 * BF16 * (HIDDEN - KEY_WIDTH)
    log_sum_exp = FP32 * HEADS
    per_token = WORDY.kept_by_a_layer + repeated_keys_and_values - log_sum_exp
    assert added_by_a_layer("activations", **job) == TOKENS * per_token


@pytest.mark.parametrize(("key_heads", "bytes_per_score"), [(HEADS, 0), (HEADS // 2, FP32)])
def test_grouped_queries_in_fp32_fall_back_to_the_math_kernel(key_heads, bytes_per_score):
    """aten/src/ATen/native/transformers/cuda/sdp_utils.cpp: flash needs 16 bits; the efficient kernel, equal heads."""
    added = added_by_a_layer("attention_scores", replace(WORDY, key_heads=key_heads), precision="fp32")
    assert added == bytes_per_score * BATCH * HEADS * LENGTH**2


def test_lora_keeps_an_fp32_copy_of_each_adapted_input():
    """peft/tuners/lora/layer.py casts x to the adapter's dtype. A frozen matrix or norm saves nothing for itself."""
    rank = 8
    norms = 2 * FP32 * HIDDEN
    product = BF16 * MLP  # only down_proj's weight would need it
    adapters = sum(FP32 * (inputs + rank) for inputs, _ in WORDY.matrices.values())
    expected = TOKENS * (norms + WORDY.kept_inside - product + adapters)
    assert added_by_a_layer("activations", method="lora", lora_rank=rank, **PURE_BF16) == expected


def test_lora_dropout_keeps_a_byte_of_mask_for_each_adapted_input():
    """On CUDA, dropout runs as native_dropout, which saves a bool mask."""
    without, with_dropout = (
        added_by_a_layer("activations", method="lora", lora_dropout=rate, **PURE_BF16) for rate in (0, 0.05)
    )
    assert with_dropout - without == TOKENS * sum(inputs for inputs, _ in WORDY.matrices.values())


def test_dpo_runs_a_chosen_and_a_rejected_row_for_each_example():
    assert added_by_a_layer("activations", stage="dpo", **PURE_BF16) == 2 * TOKENS * WORDY.kept_by_a_layer


@pytest.mark.parametrize(("job", "size"), [(PURE_BF16, BF16), ({"precision": "bf16_mixed"}, FP32)])
def test_checkpointing_keeps_only_each_layers_input(job, size):
    """torch.utils.checkpoint saves the arguments, and the residual stream has the embedding's dtype."""
    assert part(ask_long(layout=CHECKPOINTING, **job), "checkpoints") == TOKENS * WORDY.layers * size * HIDDEN
    assert added_by_a_layer("activations", layout=CHECKPOINTING, **job) == 0


@pytest.mark.parametrize(("layers", "recomputed"), [(4, 2), (5, 3), (1, 1)])
def test_selective_checkpointing_recomputes_every_second_layer_from_the_first(layers, recomputed):
    model = replace(WORDY, layers=layers)
    full = ask_long(model, CHECKPOINTING, **PURE_BF16)
    selective = ask_long(model, CHECKPOINTING | {"checkpoint_policy": "selective"}, **PURE_BF16)
    assert part(selective, "checkpoints") == TOKENS * recomputed * BF16 * HIDDEN
    kept_whole = part(selective, "activations") - part(full, "activations")
    assert kept_whole == TOKENS * (layers - recomputed) * WORDY.kept_by_a_layer


@pytest.mark.parametrize(
    ("sharding", "gpus", "method", "tensors"),
    [
        ("fsdp", 2, "lora", 2),
        ("hybrid", 2, "qlora", 2),
        ("fsdp", 2, "full", 1),
        ("zero3", 2, "lora", 1),
        ("fsdp", 1, "lora", 1),
    ],
)
def test_fsdp_over_frozen_weights_keeps_each_layers_input_and_its_gradient(sharding, gpus, method, tensors):
    """torch/distributed/fsdp/_runtime_utils.py, _register_post_backward_reshard_only_hook, hooks each layer's input.

    In IBM's fms-acceleration runs, that input and its gradient then stay until backward ends.
    """
    layout = CHECKPOINTING | {"gpu_count": gpus, "sharding": sharding, "gradient_accumulation_steps": 2}
    added = added_by_a_layer("checkpoints", TINY, layout, method=method, **PURE_BF16)
    assert added == tensors * TOKENS * BF16 * HIDDEN


def test_accumulation_keeps_every_gradient_beside_the_activations():
    """The first micro batch has no gradients yet when its loss runs backward; each later one has them all."""
    first, second, ninth = (ask_long(layout={"gradient_accumulation_steps": steps}, **PURE_BF16) for steps in (1, 2, 9))
    assert part(first, "gradients") == 0
    assert part(second, "gradients") == BF16 * WORDY.parameters
    assert second["peak_allocated_bytes"] - first["peak_allocated_bytes"] == BF16 * WORDY.parameters
    assert ninth["peak_allocated_bytes"] == second["peak_allocated_bytes"]
