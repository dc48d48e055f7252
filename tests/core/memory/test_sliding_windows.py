"""At or past a sliding window, transformers gives SDPA a mask, and each sliding layer keeps it as a bias.

The sources are _ignore_causal_mask_sdpa in masking_utils.py, and each family's config class for the pattern.
"""

import pytest

from tests.core.memory.by_hand import BF16, PURE_BF16, Llama, ask, part

MODEL = Llama(layers=7, vocabulary=32768)
WINDOW, BATCH = 256, 2
SLIDING, FULL = "sliding_attention", "full_attention"


def ask_with(model_type, length=WINDOW, job=PURE_BF16, **keys):
    config = MODEL.config | {"model_type": model_type, "sliding_window": WINDOW} | keys
    return ask(config, {"per_device_batch_size": BATCH}, sequence_length=length, **job)


@pytest.mark.parametrize(
    ("model_type", "keys", "sliding_layers"),
    [
        ("llama", {}, 0),
        ("mistral", {}, 7),
        ("mistral", {"sliding_window": None}, 0),
        ("mistral", {"sliding_window": 0}, 0),
        ("mixtral", {}, 7),
        ("phi3", {}, 7),
        ("qwen2", {"max_window_layers": 2}, 0),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 2}, 5),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 0}, 7),
        ("qwen2", {"use_sliding_window": True}, 0),
        ("qwen3", {"use_sliding_window": True, "max_window_layers": 6}, 1),
        ("qwen3_moe", {}, 0),
        ("qwen3_moe", {"use_sliding_window": True, "decoder_sparse_step": 2, "num_experts": 8}, 7),
        ("gemma3_text", {}, 6),
        ("gemma3_text", {"sliding_window_pattern": 2}, 4),
        ("gemma3_text", {"layer_types": [SLIDING, FULL, FULL, SLIDING, FULL, FULL, FULL]}, 2),
    ],
)
def test_each_sliding_layer_keeps_a_mask(model_type, keys, sliding_layers):
    assert part(ask_with(model_type, **keys), "attention_scores") == sliding_layers * BF16 * BATCH * WINDOW**2


def test_there_is_no_mask_short_of_the_window_or_with_flash_attention():
    assert part(ask_with("mistral", length=WINDOW - 1), "attention_scores") == 0
    assert part(ask_with("mistral", job=PURE_BF16 | {"attention": "flash_attention"}), "attention_scores") == 0


def test_with_a_mask_the_keys_and_values_are_repeated_for_every_head():
    """transformers' use_gqa_in_sdpa passes enable_gqa only when there is no mask."""
    masked, unmasked = ask_with("mistral"), ask_with("mistral", sliding_window=None)
    repeated = 2 * BF16 * (MODEL.hidden - MODEL.key_width)
    assert part(masked, "activations") - part(unmasked, "activations") == BATCH * WINDOW * MODEL.layers * repeated


def test_in_fp32_a_batch_just_short_of_the_window_can_be_the_peak():
    """Without a mask, grouped queries in fp32 get the math kernel, which keeps every score."""
    window, job = 4096, {"precision": "fp32"}
    short, at = (ask_with("mistral", length, job, sliding_window=window) for length in (window - 1, window))
    assert at["breakdown"] == short["breakdown"]


def test_a_head_wider_than_256_has_its_keys_repeated_too():
    """transformers' use_gqa_in_sdpa also needs a head of at most 256."""

    def kept(head_dim, key_heads):
        return part(ask_with("llama", head_dim=head_dim, num_key_value_heads=key_heads), "activations")

    assert kept(256, key_heads=4) < kept(256, key_heads=MODEL.heads)
    assert kept(264, key_heads=4) == kept(264, key_heads=MODEL.heads)
