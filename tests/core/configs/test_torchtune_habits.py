"""How a torchtune recipe saves, and its keys that bear on memory. The expected values are read from its recipes."""

import pytest

from tests.core.configs.helpers import check, unmodeled

BASE = "tokenizer: {max_seq_len: 512}\nbatch_size: 2\ndtype: bf16\n"
FULL = "model: {_component_: torchtune.models.llama3_2.llama3_2_1b}\n"
LORA = "model: {_component_: torchtune.models.llama3_2.lora_llama3_2_1b, lora_attn_modules: [q_proj]}\n"


@pytest.mark.parametrize(("keys", "saving"), [
    (FULL + "epochs: 1", "weights_on_host"),
    (FULL + "epochs: 2", "all_on_host"),
    (LORA + "epochs: 2", "weights_on_host"),
    (LORA + "save_adapter_weights_only: true", "sharded"),
])  # fmt: skip
def test_it_gathers_to_save_and_has_no_other_habit(keys, saving):
    answer = check(BASE + keys, gpu_count=4)
    assert (answer.layout.saving, answer.layout.loading, answer.job.padding_mask) == (saving, "sharded", False)


def test_fsdp2_may_keep_its_gathered_weights():
    answer = check(BASE + FULL + "fsdp_reshard_after_forward: false", gpu_count=4)
    assert (answer.layout.engine.fsdp_version, answer.layout.engine.reshard_after_forward) == (2, False)


@pytest.mark.parametrize(("keys", "adding"), [
    ("optimizer: {_component_: torch.optim.AdamW, amsgrad: true, lr: 1e-5}", ["optimizer.amsgrad"]),
    ("loss: {_component_: a.CEWithChunkedOutputLoss, num_output_chunks: 7}", ["loss.num_output_chunks"]),
    ("loss: {_component_: a.CEWithChunkedOutputLoss, num_output_chunks: 8}", []),
    ("fsdp: {sharding_strategy: NO_SHARD}", ["fsdp.sharding_strategy"]),
])  # fmt: skip
def test_keys_that_are_not_harmless(keys, adding):
    assert [key for key, (adds, _) in unmodeled(check(BASE + FULL + keys)).items() if adds] == adding


def test_no_remedy_asks_it_to_save_a_full_model_in_shards():
    memory = check(BASE + FULL + "epochs: 2", gpu_count=4, host_memory_bytes=2**30).memory
    assert (memory.verdict, [each for each in memory.remedies if "saving" in (each.layout or {})]) == (
        "does_not_fit",
        [],
    )
