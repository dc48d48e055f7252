"""The replayed allocator against a published run, and the allowance for fragmentation against the replay."""

import pytest

from tests.cases import REFERENCE, call, read_cases
from tests.oracles.replay_allocator import FREED, MIB, Event, most_reserved, record
from tests.oracles.trace_memory import Recipe

CUDA_CONTEXT = 920 * MIB
LLAMA = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 8,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "tie_word_embeddings": True,
}


def test_a_free_segment_is_given_back_but_not_one_that_a_live_block_pins():
    freed = [Event(storage=1, size=100 * MIB), Event(storage=1, size=FREED)]
    pin, larger = Event(storage=2, size=2 * MIB), Event(storage=3, size=120 * MIB)
    assert most_reserved([*freed, larger]) == 220 * MIB
    assert most_reserved([*freed, larger], capacity=150 * MIB) == 120 * MIB
    with pytest.raises(MemoryError):
        most_reserved([*freed, pin, larger], capacity=150 * MIB)


def test_the_replay_explains_most_of_what_an_a100_showed_beyond_the_peak():
    """IBM's run of Mistral-7B took 8 GiB beyond its peak, with the context. One token moves a replay by 2 GiB."""
    case = read_cases(REFERENCE / "gpu_memory.jsonl")[0]
    config = case["request"]["job"]["hf_config"] | {"sliding_window": None}  # FlashAttention needs no mask for it.
    recipe = Recipe(
        optimizer="adamw_foreach", gradient_checkpointing=True, per_device_batch_size=4, sequence_length=4096
    )
    events, peak = record(config, recipe)
    measured = case["measured"]["peak_device_used_bytes"] - case["near"]["peak_allocated_bytes"]
    assert measured / 2 < most_reserved(events) - peak < measured


@pytest.mark.parametrize(
    ("job", "checkpointing"),
    [
        ({"precision": "bf16_mixed", "method": "lora", "lora_rank": 16, "lora_targets": ["q_proj"]}, True),
        ({"precision": "bf16", "method": "lora", "lora_rank": 16, "lora_targets": ["q_proj"]}, False),
        ({"precision": "bf16"}, True),
    ],
)
def test_a_run_survives_with_the_allowance_and_not_without_it(job, checkpointing):
    job = job | {"sequence_length": 2048, "autocast": False}
    layout = {"per_device_batch_size": 4, "gradient_checkpointing": checkpointing}
    events, peak = record(LLAMA, Recipe(**job, **layout))
    required = call("memory", job={"hf_config": LLAMA} | job, layout=layout)["required_bytes"]
    assert most_reserved(events, capacity=required - CUDA_CONTEXT) > peak
    with pytest.raises(MemoryError):
        most_reserved(events, capacity=peak + 64 * MIB)
