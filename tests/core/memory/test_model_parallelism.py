"""What tensor, pipeline and context parallelism each leave on the fullest GPU."""

from dataclasses import replace

import pytest

from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, TINY, WORDY, Llama, ask, part, states

LENGTH = 1024
FEW_WORDS = Llama(layers=8, vocabulary=64)  # its first stage is the fullest, and WORDY's last


def split(kind, size, **layout):
    return {"gpu_count": size, f"{kind}_parallel_size": size} | layout


def ask_long(model, layout=None, **job):
    return ask(model, layout, **{"sequence_length": LENGTH} | PURE_BF16 | job)


def added_by_a_layer(name, layout=None, **job):
    deeper = replace(WORDY, layers=WORDY.layers + 1)
    return part(ask_long(deeper, layout, **job), name) - part(ask_long(WORDY, layout, **job), name)


@pytest.mark.parametrize(("sharding", "state_shards"), [("ddp", 1), ("zero1", 4)])
def test_megatrons_bytes_for_each_parameter(sharding, state_shards):
    """Megatron-Core's guide to its distributed optimizer: bf16 with fp32 gradients takes 18, or 6 + 12/d sharded."""
    tensor, replicas = 2, 4
    own = TINY.parameters // tensor
    layout = split("tensor", tensor, gpu_count=tensor * replicas, sharding=sharding)
    assert states(ask(layout=layout, precision="bf16_mixed")) == {
        "weights": BF16 * own,
        "gradients": FP32 * own,
        "optimizer": 3 * FP32 * own // state_shards,
    }


@pytest.mark.parametrize("kind", ["tensor", "pipeline"])
def test_megatrons_gradient_buffer_is_allocated_once_and_is_its_own_bucket(kind):
    """megatron/core/distributed/param_and_grad_buffer.py."""
    answer = ask_long(WORDY, split(kind, 2, gpu_count=4))
    assert part(answer, "gradients") == answer["gradients_bytes"]
    assert part(answer, "communication_buffers") == 0


def test_tensor_parallelism_splits_a_layers_inside_and_not_its_norms():
    """Korthikanti et al. 2022, section 4.2.1. transformers' own plan gathers the logits (colwise_gather_output)."""
    tensor = 4
    layout = split("tensor", tensor)
    assert added_by_a_layer("activations", layout) == LENGTH * (WORDY.kept_on_the_stream + WORDY.kept_inside // tensor)
    assert part(ask_long(WORDY, layout), "logits") == 3 * FP32 * LENGTH * WORDY.vocabulary
    scores = (FP32 + BF16) * WORDY.heads * LENGTH**2
    assert added_by_a_layer("attention_scores", layout, attention="eager") == scores // tensor


@pytest.mark.parametrize("checkpointing", [False, True])
def test_with_fused_kernels_tensor_parallelism_splits_everything(checkpointing):
    """Korthikanti et al. 2022, equation 4: sequence parallelism divides the whole layer by t."""
    tensor, layout = 4, {"gradient_checkpointing": checkpointing}
    whole = ask_long(WORDY, layout, kernels="fused")
    quarter = ask_long(WORDY, layout | split("tensor", tensor), kernels="fused")
    for name in ("activations", "checkpoints", "logits"):
        assert part(quarter, name) == part(whole, name) // tensor


def test_tensor_parallelism_splits_the_reference_model_and_the_gradient_in_the_making():
    tensor = 2
    assert part(ask(TINY, split("tensor", tensor), stage="dpo", **PURE_BF16), "reference_model") == (
        BF16 * TINY.parameters // tensor
    )
    largest_gradient = BF16 * WORDY.embedding_parameters
    assert part(ask(WORDY, split("tensor", tensor), **PURE_BF16), "weight_temporaries") == largest_gradient // tensor


@pytest.mark.parametrize(("layers", "stages", "on_the_first"), [(8, 2, 4), (8, 4, 2), (7, 2, 4), (9, 4, 3), (4, 4, 1)])
def test_the_first_stage_has_the_embedding_and_any_layer_left_over(layers, stages, on_the_first):
    model = replace(FEW_WORDS, layers=layers)
    answer = ask_long(model, split("pipeline", stages, gradient_accumulation_steps=8))
    assert answer["weights_bytes"] == BF16 * (model.embedding_parameters + on_the_first * model.layer_parameters)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("layers", "stages", "on_the_last"), [(4, 2, 2), (5, 2, 2), (7, 4, 1)])
def test_the_last_stage_has_a_head_of_its_own_even_when_it_is_tied(layers, stages, on_the_last, tied):
    """Megatron's LanguageModule.setup_embeddings_and_output_layer gives the last stage a copy of the embedding."""
    model = replace(WORDY, layers=layers, tied=tied)
    own = on_the_last * model.layer_parameters + model.hidden + model.embedding_parameters
    answer = ask_long(model, split("pipeline", stages))
    assert states(answer) == {"weights": BF16 * own, "gradients": BF16 * own, "optimizer": 2 * BF16 * own}


def test_under_lora_the_tied_heads_copy_is_frozen():
    model, on_the_last = replace(WORDY, tied=True), 2
    frozen = on_the_last * model.layer_parameters + model.hidden + model.embedding_parameters
    adapters = on_the_last * model.layer_adapter_parameters()
    answer = ask_long(model, split("pipeline", 2), method="lora")
    assert (answer["weights_bytes"], answer["gradients_bytes"]) == (BF16 * frozen + FP32 * adapters, FP32 * adapters)


@pytest.mark.parametrize(("accumulation", "in_flight"), [(3, 3), (4, 4), (5, 4), (64, 4)])
def test_the_first_stage_holds_a_micro_batch_for_each_stage(accumulation, in_flight):
    """Narayanan et al. 2021, section 2.2.1: 1F1B has at most p micro batches in flight."""
    stages = 4
    two, more = (
        ask_long(FEW_WORDS, split("pipeline", stages, gradient_accumulation_steps=steps)) for steps in (2, accumulation)
    )
    one_micro_batch = LENGTH * (FEW_WORDS.layers // stages) * FEW_WORDS.kept_by_a_layer
    assert more["peak_allocated_bytes"] - two["peak_allocated_bytes"] == (in_flight - 2) * one_micro_batch


def test_the_last_stage_holds_one_micro_batch():
    answer = ask_long(WORDY, split("pipeline", 2, gradient_accumulation_steps=8))
    assert part(answer, "logits") == 3 * FP32 * LENGTH * WORDY.vocabulary


def test_the_second_stage_is_the_fullest_when_only_the_first_layer_is_dense():
    experts, stages = 8, 4
    keys = {"model_type": "qwen3_moe", "num_experts": experts, "moe_intermediate_size": 768, "mlp_only_layers": [0]}
    model = replace(FEW_WORDS, layers=stages)
    head_norms = 2 * model.hidden // model.heads
    router_and_other_experts = experts * model.hidden + (experts - 1) * 3 * model.hidden * model.mlp
    answer = ask_long(model.config | keys, split("pipeline", stages, gradient_accumulation_steps=8))
    assert answer["weights_bytes"] == BF16 * (model.layer_parameters + head_norms + router_and_other_experts)


@pytest.mark.parametrize(("length", "own_tokens"), [(1024, 256), (1025, 257)])
def test_context_parallelism_splits_each_row_and_its_queries_see_every_key(length, own_tokens):
    layout, job = split("context", 4), {"sequence_length": length}
    assert added_by_a_layer("activations", layout, **job) == own_tokens * WORDY.kept_by_a_layer
    assert part(ask_long(WORDY, layout, **job), "logits") == 3 * FP32 * own_tokens * WORDY.vocabulary
    scores = (FP32 + BF16) * WORDY.heads * own_tokens * length
    assert added_by_a_layer("attention_scores", layout, attention="eager", **job) == scores


def test_context_parallel_gpus_are_replicas_that_can_shard():
    """torchtitan shards FSDP over the data and context dimensions together (dp_shard_cp)."""
    assert ask_long(TINY, split("context", 4))["weights_bytes"] == BF16 * TINY.parameters
    assert ask_long(TINY, split("context", 4, sharding="fsdp"))["weights_bytes"] == BF16 * TINY.parameters // 4
