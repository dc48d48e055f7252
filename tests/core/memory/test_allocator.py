"""The allowance for fragmentation, cause by cause, on a Llama whose largest tensors can be named by hand."""

import pytest

from tests.cases import call
from tests.core.memory.by_hand import BF16, FP32, MIB, PURE_BF16, WORDY, Llama, ask
from tests.explanations import check_rows

CUDA_CONTEXT, NCCL = 920 * MIB, 1536 * MIB
TOKENS = 1024
LORA = {"method": "lora", "lora_targets": ["q_proj"]}
CHECKPOINTING = {"gradient_checkpointing": True}
FSDP = {"gpu_count": 2, "sharding": "fsdp"}

# For one row.
MLP = TOKENS * BF16 * WORDY.mlp
HALF_LOGITS, FULL_LOGITS = TOKENS * BF16 * WORDY.vocabulary, TOKENS * FP32 * WORDY.vocabulary
SCORES = TOKENS * TOKENS * FP32 * WORDY.heads
CHECKPOINTS = WORDY.layers * TOKENS * BF16 * WORDY.hidden
FUSED_TILE = 4096 * BF16 * WORDY.vocabulary
GATHERED_LAYER = BF16 * WORDY.layer_parameters


def fragmentation(layout, model=WORDY, **job):
    answer = ask(model, layout, **PURE_BF16 | {"sequence_length": TOKENS} | job)
    outside = CUDA_CONTEXT + (NCCL if layout.get("gpu_count", 1) > 1 else 0)
    return answer["required_bytes"] - answer["peak_allocated_bytes"] - outside


@pytest.mark.parametrize(
    ("layout", "job", "holes"),
    [
        pytest.param({}, {}, [MLP, FULL_LOGITS], id="the head's gradient pins a block of fp32 logits"),
        pytest.param({}, LORA, [MLP, HALF_LOGITS], id="a frozen head loses only its own output"),
        pytest.param({}, LORA | {"precision": "bf16_mixed"}, [MLP, FULL_LOGITS], id="a cast head pins one too"),
        pytest.param({"per_device_batch_size": 3}, {}, [3 * MLP, 3 * FULL_LOGITS], id="a batch"),
        pytest.param({}, {"stage": "orpo"}, [2 * MLP, 2 * FULL_LOGITS], id="two rows for an example"),
        pytest.param({}, {"attention": "eager"}, [SCORES, FULL_LOGITS], id="scores"),
        pytest.param(CHECKPOINTING, {}, [MLP, CHECKPOINTS // 2, FULL_LOGITS], id="checkpoints"),
        pytest.param(
            CHECKPOINTING, {"attention": "eager"}, [SCORES, CHECKPOINTS // 2, FULL_LOGITS, SCORES], id="scores again"
        ),
        pytest.param(
            CHECKPOINTING | {"checkpoint_policy": "offload"}, {}, [MLP, FULL_LOGITS], id="checkpoints on the host"
        ),
        pytest.param(
            CHECKPOINTING, LORA | {"loss": "fused_linear"}, [MLP, CHECKPOINTS // 4, FUSED_TILE], id="only layers run"
        ),
        pytest.param(FSDP, {}, [GATHERED_LAYER, MLP, FULL_LOGITS], id="gathering"),
        pytest.param(
            FSDP | CHECKPOINTING,
            {"loss": "fused_linear"},
            [GATHERED_LAYER, MLP, CHECKPOINTS // 2, FUSED_TILE],
            id="checkpoints among gathered layers",
        ),
        pytest.param(
            {"gpu_count": 4, "sharding": "fsdp", "tensor_parallel_size": 2},
            {},
            [GATHERED_LAYER // 2, TOKENS * FP32 * WORDY.hidden, FULL_LOGITS],
            id="tensor parallelism splits the MLP, but not a norm's fp32 input or the loss",
        ),
        pytest.param(
            CHECKPOINTING | {"gpu_count": 2, "pipeline_parallel_size": 2, "gradient_accumulation_steps": 2},
            {},
            [MLP, CHECKPOINTS // 2, FULL_LOGITS],
            id="the first stage has half the layers and two micro batches",
        ),
        pytest.param({"per_device_eval_batch_size": 4}, {}, [4 * MLP, 4 * FULL_LOGITS], id="a larger evaluation batch"),
        pytest.param(
            {"per_device_eval_batch_size": 1, "per_device_batch_size": 2},
            {},
            [2 * MLP, 2 * FULL_LOGITS],
            id="a smaller evaluation batch",
        ),
    ],
)
def test_each_cause_loses_its_largest_hole(layout, job, holes):
    assert fragmentation(layout, **job) == sum(holes)


def test_at_one_token_the_largest_tensors_are_gradients():
    assert fragmentation({}, sequence_length=1) == BF16 * WORDY.hidden * (WORDY.mlp + WORDY.vocabulary)


def test_loading_leaves_the_largest_weight_that_was_quantised():
    assert fragmentation({}, **LORA | {"method": "qlora"}) == BF16 * WORDY.hidden * WORDY.mlp + MLP + HALF_LOGITS


def test_loading_leaves_the_embedding_if_it_was_upcast():
    """bitsandbytes returns each product in its input's dtype, so the MLP's tensors are fp32 too."""
    job = LORA | {"method": "qlora", "precision": "bf16_mixed"}
    assert fragmentation({}, **job) == BF16 * WORDY.embedding_parameters + TOKENS * FP32 * WORDY.mlp + FULL_LOGITS


@pytest.mark.parametrize("layout", [{"per_device_batch_size": 3}, {"per_device_eval_batch_size": 3}])
def test_the_scores_of_joined_rows_grow_with_the_square_of_the_batch(layout):
    assert fragmentation(layout, attention="eager", padding_free=True) == 3**2 * SCORES + 3 * FULL_LOGITS


def test_depth_adds_no_fragmentation_without_checkpoints():
    """What the layers save is freed in the reverse order of its making, and every layer asks for the same sizes."""
    assert fragmentation({}, Llama(layers=40)) == fragmentation({}, Llama(layers=2))


def test_the_explanation_names_each_cause_in_the_order_of_a_run():
    job = {"model": "Llama-3.1-8B", "sequence_length": 4096, "method": "qlora", "attention": "eager"}
    rows = call("memory", job=job, layout=FSDP | CHECKPOINTING, explain=True)["explanation"]
    check_rows(rows)
    formula = next(row["formula"] for row in rows if row["quantity"] == "fragmentation")
    causes = [term.split()[-1] for term in formula.partition("; ")[0].split(" + ")]
    assert causes == ["loading", "gathering", "layers", "checkpoints", "head", "recomputing"]
