"""Each optimizer's state, and what it makes while it steps."""

import pytest

from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, TINY, Llama, ask, part

PARAMETERS = TINY.parameters
WEIGHT_SIZES = [("bf16", BF16), ("bf16_mixed", FP32), ("fp16_mixed", FP32), ("fp32", FP32)]


@pytest.mark.parametrize(("precision", "size"), WEIGHT_SIZES)
@pytest.mark.parametrize(
    ("optimizer", "tensors"), [("adamw_fused", 2), ("adamw_foreach", 2), ("sgd_momentum", 1), ("sgd", 0)]
)
def test_pytorch_keeps_state_in_the_weights_dtype(optimizer, tensors, precision, size):
    """torch/optim: AdamW has exp_avg and exp_avg_sq, and SGD a momentum_buffer, each shaped and typed as its weight."""
    answer = ask(optimizer=optimizer, precision=precision)
    assert answer["weights_bytes"] == answer["gradients_bytes"] == size * PARAMETERS
    assert answer["optimizer_bytes"] == part(answer, "optimizer_state") == tensors * size * PARAMETERS


@pytest.mark.parametrize(("precision", "size"), WEIGHT_SIZES)
def test_foreach_adamw_takes_every_square_root_at_once(precision, size):
    """torch/optim/adam.py, _multi_tensor_adam: exp_avg_sq_sqrt = torch._foreach_sqrt(device_exp_avg_sqs)."""
    answer = ask(optimizer="adamw_foreach", precision=precision)
    weights = gradients = square_roots = size * PARAMETERS
    moments = 2 * size * PARAMETERS
    assert answer["peak_phase"] == "PEAK_PHASE_OPTIMIZER"
    assert part(answer, "optimizer_temporaries") == square_roots
    assert answer["peak_allocated_bytes"] == weights + gradients + moments + square_roots


@pytest.mark.parametrize(
    "optimizer",
    ["adamw_fused", "adamw_8bit", "adamw_4bit", "paged_adamw_8bit", "paged_adamw_32bit", "sgd_momentum", "sgd"],
)
def test_the_others_step_in_place(optimizer):
    """With gradients from an earlier micro batch, backward adds a little to them, and the step adds nothing."""
    answer = ask(layout={"gradient_accumulation_steps": 2}, optimizer=optimizer, **PURE_BF16)
    assert answer["peak_phase"] == "PEAK_PHASE_BACKWARD"


@pytest.mark.parametrize("precision", ["bf16", "bf16_mixed"])
def test_paged_32_bit_state_is_two_fp32_moments_whatever_the_weights(precision):
    """bitsandbytes/optim/optimizer.py, Optimizer2State.init_state: state1 and state2 are float32."""
    assert ask(optimizer="paged_adamw_32bit", precision=precision)["optimizer_bytes"] == 2 * FP32 * PARAMETERS


@pytest.mark.parametrize("optimizer", ["adamw_8bit", "paged_adamw_8bit"])
def test_8_bit_state_has_a_scale_for_each_block_and_leaves_embeddings_in_fp32(optimizer):
    """bitsandbytes keeps a byte for each moment, and an fp32 absmax for each block of 256.

    transformers' Trainer.create_optimizer overrides every nn.Embedding with optim_bits 32.
    """
    quantised = PARAMETERS - TINY.embedding_parameters
    one_moment = quantised + FP32 * quantised // 256 + FP32 * TINY.embedding_parameters
    assert ask(optimizer=optimizer)["optimizer_bytes"] == 2 * one_moment


def test_8_bit_state_of_adapters_is_all_quantised():
    adapters = TINY.adapter_parameters()
    assert ask(optimizer="adamw_8bit", method="lora")["optimizer_bytes"] == 2 * (adapters + FP32 * adapters // 256)


def test_4_bit_state_has_a_scale_for_each_block():
    """torchao's AdamW4bit packs two moments into a byte, with an fp32 scale for each block of 128."""
    one_moment = PARAMETERS // 2 + FP32 * PARAMETERS // 128
    assert ask(optimizer="adamw_4bit")["optimizer_bytes"] == 2 * one_moment


@pytest.mark.parametrize("optimizer", ["paged_adamw_8bit", "paged_adamw_32bit"])
def test_paged_state_is_outside_the_peak(optimizer):
    """bitsandbytes' get_paged calls cudaMallocManaged, which PyTorch's allocator does not count."""
    assert ask(optimizer=optimizer)["peak_allocated_bytes"] == ask(optimizer="sgd")["peak_allocated_bytes"]


def test_adafactor_keeps_a_row_and_a_column_of_each_matrix():
    """Shazeer and Stern 2018, algorithm 4. A vector has a whole second moment. transformers keeps both in fp32."""
    layer = sum(rows + columns for rows, columns in TINY.matrices.values()) + 2 * TINY.hidden
    embedding = head = TINY.vocabulary + TINY.hidden
    last_norm = TINY.hidden
    numbers = TINY.layers * layer + embedding + head + last_norm
    assert ask(optimizer="adafactor", precision="bf16")["optimizer_bytes"] == FP32 * numbers


def test_adafactor_of_adapters_keeps_the_sides_of_both_factors():
    rank = 8
    layer = sum((rank + inputs) + (outputs + rank) for inputs, outputs in TINY.matrices.values())
    assert ask(optimizer="adafactor", method="lora", lora_rank=rank)["optimizer_bytes"] == FP32 * TINY.layers * layer


@pytest.mark.parametrize("layout", [{}, {"gpu_count": 2, "sharding": "fsdp"}])
def test_adafactor_steps_one_tensor_at_a_time_in_fp32(layout):
    """transformers' Adafactor.step holds fp32 forms of the weight, its gradient, the square and the update."""
    model = Llama(vocabulary=32768)
    answer = ask(model, layout, optimizer="adafactor", **PURE_BF16)
    assert answer["peak_phase"] == "PEAK_PHASE_OPTIMIZER"
    assert part(answer, "optimizer_temporaries") == 4 * FP32 * model.embedding_parameters
