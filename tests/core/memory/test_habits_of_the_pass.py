"""A trainer's habits where no trace reaches: quantised weights, FlashAttention, the engines, evaluation and speed."""

import pytest

from tests.cases import call, codes
from tests.core.memory.by_hand import GIB, part

HIDDEN, MLP, KEYS, LAYERS, WORDS, TOKENS = 1024, 2816, 256, 4, 3072, 512
CONFIG = {
    "model_type": "llama", "hidden_size": HIDDEN, "intermediate_size": MLP, "num_hidden_layers": LAYERS,
    "num_attention_heads": 16, "num_key_value_heads": 4, "vocab_size": WORDS,
}  # fmt: skip
PARAMETERS = {
    "embeddings": 2 * WORDS * HIDDEN,
    "norms": (2 * LAYERS + 1) * HIDDEN,
    "others": LAYERS * HIDDEN * (2 * HIDDEN + 2 * KEYS + 3 * MLP),
}
JOB = {"hf_config": CONFIG, "sequence_length": TOKENS, "precision": "bf16"}
ROWS = 16


def ask(layout=None, **job):
    return call("memory", job=JOB | job, layout={"per_device_batch_size": ROWS} | (layout or {}))


def peak(layout=None, **job):
    return ask(layout, **job)["peak_allocated_bytes"]


@pytest.mark.parametrize("kind", PARAMETERS)
def test_an_fp32_weight_has_an_fp32_gradient_and_moments(kind):
    usual, upcast = ask(), ask(fp32_weights=[kind])
    more = [upcast[name] - usual[name] for name in ("weights_bytes", "gradients_bytes", "optimizer_bytes")]
    assert more == [2 * PARAMETERS[kind], 2 * PARAMETERS[kind], 4 * PARAMETERS[kind]]


def test_fsdp_keeps_frozen_shards_as_they_were_loaded():
    layout = {"gpu_count": 4, "sharding": "fsdp"}
    usual, upcast = ask(layout, method="lora"), ask(layout, method="lora", fp32_weights=["embeddings"])
    assert upcast["weights_bytes"] - usual["weights_bytes"] == 2 * PARAMETERS["embeddings"] // 4


@pytest.mark.parametrize("sharding", ["zero1", "zero2", "zero3"])
def test_deepspeed_casts_them_back(sharding):
    layout = {"gpu_count": 4, "sharding": sharding}
    assert ask(layout, fp32_weights=["embeddings"])["weights_bytes"] == ask(layout)["weights_bytes"]


def test_they_do_not_apply_to_a_model_that_is_in_fp32():
    assert codes(ask(precision="bf16_mixed", fp32_weights=["norms"])["warnings"]) == ["field_ignored"]


def test_quantised_weights_stay_quantised_and_fused_experts_do_not():
    assert peak(method="qlora", fp32_weights=["others"]) == peak(method="qlora")
    job = {"model": "Qwen3-30B-A3B", "method": "qlora", "sequence_length": 8, "lora_targets": ["q_proj"]}
    usual, upcast = call("memory", job=job), call("memory", job=job | {"fp32_weights": ["others"]})
    experts, routers = 48 * 128 * 3 * 768 * 2048, 48 * 128 * 2048
    assert upcast["weights_bytes"] - usual["weights_bytes"] == 2 * (experts + routers)


def test_a_quantised_layer_answers_in_the_dtype_of_its_input():
    """So after fp32 norms, the MLP saves its gate, the gate's activation and its values in fp32."""
    job = {"method": "qlora", "lora_targets": ["q_proj"], "fp32_weights": ["norms"]}

    def activations(mlp, **changes):
        config = CONFIG | {"intermediate_size": mlp, "vocab_size": 2**17}
        return part(ask(**job | changes, hf_config=config), "activations")

    def for_each_unit(**changes):
        return (activations(MLP + 1, **changes) - activations(MLP, **changes)) / (LAYERS * ROWS * TOKENS)

    assert (for_each_unit(), for_each_unit(fp32_weights=[])) == (3 * 4, 3 * 2)


def test_axolotls_fp32_ends_on_a_real_model():
    """Traced: 79.8 GiB, where a well-run job takes 69.4."""
    job = {"model": "Llama-3.1-8B", "sequence_length": 2048, "precision": "bf16"}
    layout = {"per_device_batch_size": 7, "gradient_checkpointing": True}
    upcast = call("memory", job=job | {"fp32_weights": ["embeddings", "norms"]}, layout=layout)
    assert upcast["peak_allocated_bytes"] / GIB == pytest.approx(79.8, abs=0.1)


def test_flash_attention_needs_no_mask():
    """With padding, the next layer saves a padded copy of its output."""
    flash = {"attention": "flash_attention", "hf_config": CONFIG | {"vocab_size": 2**17}}
    assert peak(**flash, padding_free=True, padding_mask=True) == peak(**flash)
    assert peak(**flash, padding_mask=True) - peak(**flash) == LAYERS * ROWS * TOKENS * HIDDEN * 2


@pytest.mark.parametrize("stage", ["sft", "dpo"])
def test_the_largest_batch_of_joined_rows_is_the_last_that_fits(stage):
    job = {"padding_free": True, "stage": stage}
    largest = ask({"gpu": "l4"}, **job)["max_per_device_batch_size"]
    at, above = (ask({"gpu": "l4", "per_device_batch_size": size}, **job) for size in (largest, largest + 1))
    assert at["verdict"] == "VERDICT_FITS" != above["verdict"]
    assert sum(item["bytes"] for item in at["breakdown"]) == at["peak_allocated_bytes"]


def test_evaluation_keeps_every_layers_keys_and_values_although_training_checkpoints():
    layout = {"per_device_batch_size": 1, "per_device_eval_batch_size": 64, "gradient_checkpointing": True}
    job = {"hf_config": CONFIG | {"vocab_size": 2**17}}
    assert peak(layout, **job, use_cache=True) - peak(layout, **job) == LAYERS * 64 * TOKENS * 2 * KEYS * 2


def test_a_mask_makes_attention_compute_every_pair():
    """Twice the causal half for a padded row. A joined row is as slow as one long masked row."""

    def speed(rows=ROWS, **job):
        return call("throughput", job=JOB | job, layout={"gpu": "a10", "per_device_batch_size": rows})

    hidden_half = 3 * LAYERS * ROWS * 2 * 2 * HIDDEN * TOKENS**2 / 2
    assert speed(padding_mask=True)["flops_per_step"] - speed()["flops_per_step"] == hidden_half
    one_long_row = speed(rows=1, sequence_length=ROWS * TOKENS, padding_mask=True)
    assert speed(padding_free=True)["step_seconds"] == pytest.approx(one_long_row["step_seconds"])


def test_dpo_holds_five_fp32_copies_of_the_logits():
    """The trained model's and their log-softmax; the reference's, a copy of their slice and its log-softmax."""
    for loss in ("standard", "in_place"):
        answer = ask(stage="dpo", loss=loss, hf_config=CONFIG | {"vocab_size": 2**17})
        assert {"name": "logits", "bytes": 5 * 4 * 2 * ROWS * TOKENS * 2**17} in answer["breakdown"]


def test_gemma_2_runs_on_sdpa_without_its_cap_and_says_so():
    gemma = CONFIG | {"model_type": "gemma2"}
    answer = ask(hf_config=gemma, attention="sdpa")
    assert codes(answer["warnings"]) == ["attention_caveat"]
    assert answer["peak_allocated_bytes"] == peak(hf_config=gemma | {"attn_logit_softcapping": None}, attention="sdpa")
    assert ask(hf_config=gemma) == ask(hf_config=gemma, attention="eager")
    assert ask(hf_config=gemma)["warnings"] == []
