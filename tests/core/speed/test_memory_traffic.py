"""Work that waits on memory: element-wise kernels, the loss, dequantisation, the optimizer and accumulation.

The source is docs/formulas.md, "Speed": bytes moved over a share of the bandwidth. A kernel reads its inputs and writes
its output once. The kernels are those of transformers' modeling_llama.py, fused as Liger Kernel fuses them.
"""

import pytest

from tests.core.speed.toy import (
    BANDWIDTH,
    BF16,
    DPO,
    FP32,
    HIDDEN,
    KEY_WIDTH,
    LAYER_WEIGHTS,
    LAYERS,
    LENGTH,
    LORA,
    LORA_PARAMETERS,
    MIXED,
    MLP,
    PARAMETERS,
    VOCABULARY,
    close,
    estimate,
    seconds,
)

MEMORY = {"bandwidth_share": 0.5}
BYTES_PER_SECOND = 0.5 * BANDWIDTH

# Bytes for one token in the forward pass.
NORM = 2 * HIDDEN * BF16
RESIDUAL_SUM = 3 * HIDDEN * BF16
ROTARY = 2 * (HIDDEN + KEY_WIDTH) * BF16  # of the queries and the keys
ATTEND = (2 * HIDDEN + 2 * KEY_WIDTH) * BF16  # It reads q, k and v, and writes the output.
GATE = 3 * MLP * BF16
LAYER = 2 * NORM + 2 * RESIDUAL_SUM + ROTARY + ATTEND + GATE
EMBEDDING = HIDDEN * BF16
BODY = EMBEDDING + LAYERS * LAYER + NORM
UPCAST = VOCABULARY * (BF16 + FP32)
LOG_SOFTMAX = VOCABULARY * 2 * FP32
PICK_THE_LABEL = VOCABULARY * FP32  # The model charges it the whole row.
LOSS = UPCAST + LOG_SOFTMAX + PICK_THE_LABEL

CLIPPING = 3  # Passes over the gradients: one to take their norm, and a read and a write to scale them.
FUSED_ADAMW = CLIPPING + 4 + 3  # It reads weights, gradients and two moments, and writes all but the gradients.


def bytes_per_token(constants=None, job=None, **layout):
    """What one more row in the micro batch moves, for each of its tokens."""
    on = MEMORY | (constants or {})
    one, two = (seconds(on, job, per_device_batch_size=rows, **layout) for rows in (1, 2))
    return (two - one) * BYTES_PER_SECOND / LENGTH


def bytes_per_step(job=None, **layout):
    """What a step moves whatever the size of its micro batches."""
    one, two = (estimate(MEMORY, job, per_device_batch_size=rows, **layout).compute_seconds for rows in (1, 2))
    return (one - (two - one)) * BYTES_PER_SECOND


def test_the_forward_pass_moves_each_kernels_inputs_and_output():
    assert bytes_per_token() == close(BODY + LOSS)


def test_backward_moves_one_multiple_of_the_body_and_another_of_the_loss():
    constants = {"backward_traffic": 2, "logit_traffic": 5}
    assert bytes_per_token(constants) == close((1 + 2) * BODY + (1 + 5) * LOSS)


def test_a_fused_linear_loss_moves_no_logits():
    """Hsu et al., Liger Kernel, section 3.2."""
    assert bytes_per_token(job={"loss": "fused_linear"}) == close(BODY)


def test_checkpointing_moves_the_layers_bytes_again():
    assert bytes_per_token(gradient_checkpointing=True) == close(BODY + LOSS + LAYERS * LAYER)


def test_dpo_moves_two_rows_through_two_models():
    assert bytes_per_token(job=DPO | {"loss": "fused_linear"}) == close(2 * 2 * BODY)


def test_autocast_is_timed_as_if_the_weights_had_16_bits():
    assert bytes_per_token(job=MIXED) == close(BODY + LOSS)


STOCK_NORM = HIDDEN * ((BF16 + FP32) + 2 * (2 * FP32) + (FP32 + BF16) + 2 * BF16)  # up, two in fp32, down, the scale
STOCK_ROTARY = 4 * ROTARY  # two products, a rotation and a sum
STOCK_GATE = 2 * MLP * BF16 + GATE  # the activation, then the product
STOCK_STREAM = EMBEDDING + LAYERS * (2 * STOCK_NORM + 2 * RESIDUAL_SUM) + STOCK_NORM
STOCK_INNER = LAYERS * (STOCK_ROTARY + ATTEND + STOCK_GATE)


def test_stock_kernels_make_a_pass_for_each_operation():
    assert bytes_per_token(job={"kernels": "stock"}) == close(STOCK_STREAM + STOCK_INNER + LOSS)


def test_tensor_parallelism_splits_only_the_inside_of_stock_layers():
    """Shoeybi et al., Megatron-LM, section 3: every GPU repeats the norms and the residual sums."""
    moved = bytes_per_token(job={"kernels": "stock"}, gpu_count=4, tensor_parallel_size=4)
    assert moved == close(STOCK_STREAM + STOCK_INNER / 4 + LOSS)


def test_tensor_parallelism_splits_everything_in_a_fused_stack():
    """Korthikanti et al., Reducing Activation Recomputation, section 4.2.2: sequence parallelism splits the rest."""
    assert bytes_per_token(gpu_count=4, tensor_parallel_size=4) == close((BODY + LOSS) / 4)


def test_eager_attention_moves_bytes_for_every_pair_of_tokens():
    """transformers' eager_attention_forward. Each token has a score for each head and key."""
    matmul, scaling, mask, upcast, softmax, downcast, weighting = 2, 4, 4, 6, 8, 6, 2
    per_score = matmul + scaling + mask + upcast + softmax + downcast + weighting
    at_length = bytes_per_token(job={"attention": "eager"})
    at_twice_the_length = bytes_per_token(job={"attention": "eager", "sequence_length": 2 * LENGTH}) / 2
    assert at_twice_the_length - at_length == close(LAYERS * 8 * LENGTH * per_score)


@pytest.mark.parametrize(
    ("job", "layout", "copies"),
    [
        ({}, {}, 2),
        ({}, {"gradient_checkpointing": True}, 3),
        (DPO, {}, 3),
        ({}, {"gradient_accumulation_steps": 5}, 2 * 5),
        ({}, {"gpu_count": 4, "tensor_parallel_size": 4}, 2 / 4),
    ],
)
def test_quantised_weights_are_written_out_in_16_bits_for_each_pass(job, layout, copies):
    """Dettmers et al., QLoRA, section 3: forward and backward both dequantise. The head is not quantised."""
    added = bytes_per_step(LORA | job | {"method": "qlora"}, **layout) - bytes_per_step(LORA | job, **layout)
    assert added == close(copies * LAYERS * LAYER_WEIGHTS * BF16)


@pytest.mark.parametrize(
    ("optimizer", "passes"),
    [
        ("adamw_fused", FUSED_ADAMW),
        ("sgd", CLIPPING + 3),  # weights -= gradients
        ("sgd_momentum", CLIPPING + 2 + 3 + 3),  # momentum *= decay; momentum += gradients; weights -= momentum
    ],
)
def test_the_optimizer_passes_over_the_weights(optimizer, passes):
    """torch.optim's adam.py and sgd.py, after torch.nn.utils.clip_grad_norm_."""
    assert bytes_per_step({"optimizer": optimizer}) == close(passes * PARAMETERS * BF16)


@pytest.mark.parametrize("optimizer", ["adamw_foreach", "adafactor"])
def test_an_unfused_optimizer_makes_a_pass_for_each_operation(optimizer):
    """torch.optim's _multi_tensor_adam, with and without weight decay. Adafactor is taken to be as slow."""
    lerp, mul, addcmul, sqrt, div, add, addcdiv, decay = 3, 2, 3, 2, 2, 2, 4, 2
    without_decay = CLIPPING + lerp + mul + addcmul + sqrt + div + add + addcdiv
    passes = round(bytes_per_step({"optimizer": optimizer}) / (PARAMETERS * BF16), 6)
    assert without_decay < passes < without_decay + decay


@pytest.mark.parametrize(("job", "trained"), [(MIXED, PARAMETERS), (LORA, LORA_PARAMETERS)])
def test_master_weights_and_adapters_are_updated_in_fp32(job, trained):
    """docs/formulas.md, "Memory": the table of bytes for each trained parameter."""
    assert bytes_per_step(job) == close(FUSED_ADAMW * trained * FP32)


@pytest.mark.parametrize(
    ("layout", "updated", "accumulated"),
    [
        ({"sharding": "ddp"}, 1, 1),
        ({"sharding": "zero1"}, 1 / 8, 1),
        ({"sharding": "zero2"}, 1 / 8, 1 / 8),
        ({"sharding": "zero3"}, 1 / 8, 1 / 8),
        ({"sharding": "fsdp"}, 1 / 8, 1 / 8),
        ({"sharding": "hybrid", "gpus_per_node": 4}, 1 / 4, 1 / 4),
        ({"tensor_parallel_size": 4, "pipeline_parallel_size": 2}, 1 / 8, 1 / 8),
    ],
)
def test_a_gpu_updates_and_accumulates_only_what_it_holds(layout, updated, accumulated):
    """Rajbhandari et al., ZeRO, section 5. Each micro batch after the first reads two gradients and writes one."""
    passes = FUSED_ADAMW * updated + (5 - 1) * 3 * accumulated
    moved = bytes_per_step(MIXED, gpu_count=8, gradient_accumulation_steps=5, **layout)
    assert moved == close(passes * PARAMETERS * FP32)
