"""The allowance for fragmentation, cause by cause, on a Llama whose largest tensors can be named by hand."""

import pytest

from tests.cases import call
from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, WORDY, Llama
from tests.explanations import check_rows
from trainplan_service.core.catalog import builtin_catalog
from trainplan_service.core.hardware import place
from trainplan_service.core.memory.allocator import lost_bytes
from trainplan_service.core.memory.footprint import footprint
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.workload import resolve_job

TOKENS = 1024
LORA = {"method": "lora", "lora_targets": ["q_proj"]}
EAGER, FUSED_LOSS = {"attention": "eager"}, {"loss": "fused_linear"}
CHECKPOINTING = {"gradient_checkpointing": True}
FSDP = {"gpu_count": 2, "sharding": "fsdp"}
SPLIT_IN_TWO = {"gpu_count": 4, "sharding": "fsdp", "tensor_parallel_size": 2}

# For one row.
MLP = TOKENS * BF16 * WORDY.mlp
HALF_LOGITS, FULL_LOGITS = TOKENS * BF16 * WORDY.vocabulary, TOKENS * FP32 * WORDY.vocabulary
SCORES = TOKENS * TOKENS * FP32 * WORDY.heads
CHECKPOINTS = WORDY.layers * TOKENS * BF16 * WORDY.hidden


def holes_of(settings, model=WORDY, **job):
    """Bytes by cause."""
    job = PURE_BF16 | {"hf_config": model.config, "sequence_length": TOKENS} | job
    workload, layout = resolve_job(Job(**job), builtin_catalog()), Layout(**settings)
    accumulation, eval_batch = layout.gradient_accumulation_steps, layout.per_device_eval_batch_size
    memory = footprint(workload, place(layout, workload), accumulation, eval_batch)
    return lost_bytes(memory.holes, layout.per_device_batch_size)


def lost(cause, layout, model=WORDY, **job):
    return holes_of(layout, model, **job).get(cause, 0)


def test_loading_leaves_the_largest_weight_that_was_quantised_or_upcast():
    matrix, qlora = BF16 * WORDY.hidden * WORDY.mlp, LORA | {"method": "qlora"}
    assert lost("loading", {}, **qlora) == matrix
    assert lost("loading", SPLIT_IN_TWO, **qlora) == matrix // 2
    assert lost("loading", {}, **qlora, precision="bf16_mixed") == BF16 * WORDY.embedding_parameters
    assert lost("loading", {}, **LORA, precision="bf16_mixed") == 0


def test_sharded_weights_leave_a_gathered_layer():
    layer = BF16 * WORDY.layer_parameters
    assert lost("gathering", FSDP) == layer
    assert lost("gathering", SPLIT_IN_TWO) == layer // 2
    assert lost("gathering", {"gpu_count": 2, "sharding": "zero2"}) == 0


def test_the_layers_leave_their_largest_tensor():
    assert lost("layers", {}) == MLP
    assert lost("layers", {}, **EAGER) == SCORES
    assert lost("layers", SPLIT_IN_TWO, **EAGER) == SCORES // 2
    assert lost("layers", {}, sequence_length=1) == BF16 * WORDY.hidden * WORDY.mlp  # a gradient


def test_a_frozen_head_loses_only_its_output_unless_it_is_cast():
    assert lost("head", {}, **LORA) == HALF_LOGITS
    assert lost("head", {}, **LORA, precision="bf16_mixed") == FULL_LOGITS
    assert lost("head", {}) == FULL_LOGITS


def test_a_head_without_logits_leaves_its_gradient_or_the_tile_of_its_loss():
    assert lost("head", {}, sequence_length=1) == BF16 * WORDY.embedding_parameters
    assert lost("head", {}, **LORA, **FUSED_LOSS) == 4096 * BF16 * WORDY.vocabulary


@pytest.mark.parametrize(
    ("layout", "job", "rows"),
    [
        ({"per_device_batch_size": 3}, {}, 3),
        ({"per_device_batch_size": 3}, {"stage": "orpo"}, 6),
        ({"per_device_batch_size": 3, "per_device_eval_batch_size": 2}, {}, 3),
        ({"per_device_eval_batch_size": 5}, {}, 5),
        ({"per_device_eval_batch_size": 5}, {"stage": "orpo"}, 10),
    ],
)
def test_the_larger_of_the_two_batches_counts(layout, job, rows):
    assert (lost("layers", layout, **job), lost("head", layout, **job)) == (rows * MLP, rows * FULL_LOGITS)


@pytest.mark.parametrize("layout", [{"per_device_batch_size": 3}, {"per_device_eval_batch_size": 3}])
def test_the_scores_of_joined_rows_grow_with_the_square_of_the_rows(layout):
    assert lost("layers", layout, **EAGER, padding_free=True, stage="orpo") == 6**2 * SCORES


def test_checkpoints_lose_half_their_bytes_and_a_quarter_where_only_layers_run():
    assert lost("checkpoints", CHECKPOINTING) == CHECKPOINTS // 2
    assert lost("checkpoints", CHECKPOINTING | FSDP, **FUSED_LOSS) == CHECKPOINTS // 2
    assert lost("checkpoints", CHECKPOINTING, **FUSED_LOSS) == CHECKPOINTS // 4


def test_only_the_checkpoints_on_one_card_count():
    two_stages = CHECKPOINTING | {"gpu_count": 2, "pipeline_parallel_size": 2}
    assert lost("checkpoints", two_stages) == CHECKPOINTS // 4
    assert lost("checkpoints", two_stages | {"gradient_accumulation_steps": 2}) == CHECKPOINTS // 2
    assert lost("checkpoints", CHECKPOINTING | {"checkpoint_policy": "offload"}) == 0
    assert lost("checkpoints", {}) == 0


def test_each_layer_loses_a_share_of_what_it_saves():
    def for_one_more_layer(layout):
        return lost("activations", layout, Llama(layers=5)) - lost("activations", layout, Llama(layers=4))

    assert for_one_more_layer({}) == TOKENS * WORDY.kept_by_a_layer // 32
    assert for_one_more_layer(CHECKPOINTING) == 0
    assert lost("activations", {}, WORDY) == lost("activations", {}, Llama(vocabulary=512))


def test_only_scores_that_are_recomputed_are_lost_twice():
    assert lost("recomputing", CHECKPOINTING, **EAGER) == SCORES
    assert lost("recomputing", CHECKPOINTING) == lost("recomputing", {}, **EAGER) == 0


def test_the_explanation_names_each_cause_in_the_order_of_a_run():
    job = {"model": "Llama-3.1-8B", "sequence_length": 4096, "method": "qlora"} | EAGER
    rows = call("memory", job=job, layout=FSDP | CHECKPOINTING, explain=True)["explanation"]
    check_rows(rows)
    formula = next(row["formula"] for row in rows if row["quantity"] == "fragmentation")
    causes = [term.split()[-1] for term in formula.partition("; ")[0].split(" + ")]
    assert causes == ["loading", "gathering", "layers", "checkpoints", "activations", "head", "recomputing"]
