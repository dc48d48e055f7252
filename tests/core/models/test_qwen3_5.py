"""Qwen3.5: what the shallow traces of every family do not show."""

from pathlib import Path

import pytest

from tests.cases import call, codes, faults, outcome, percent_errors, read_cases
from tests.core.memory.by_hand import part
from trainplan import InvalidRequestError

TEXT = {"model_type": "qwen3_5_text"}  # The config class's defaults are those of Qwen3.5-9B.


@pytest.mark.parametrize("case", read_cases(Path(__file__).with_name("qwen3_5_traces.jsonl")))
def test_deeper_traces_are_within_two_percent(case):
    status, answer = outcome(case)
    assert faults(case, status, answer) == []
    assert abs(percent_errors(case, answer)[0]) <= 2


@pytest.mark.parametrize("text", [TEXT, {}])
def test_the_whole_checkpoint_has_its_own_tower(text):
    """The count is that of transformers' Qwen3_5ForConditionalGeneration for Qwen3.5-9B."""
    config = {"model_type": "qwen3_5", "text_config": text, "vision_config": {"out_hidden_size": 4096}}
    answer = call("memory", job={"hf_config": config, "sequence_length": 512})
    assert answer["parameter_count"] == 9_409_813_744
    assert codes(answer["warnings"]) == ["size_defaulted", "vision_tower_frozen"]


def test_the_delta_rule_pads_a_row_to_chunks_of_64():
    def activations(length):
        job = {"hf_config": TEXT, "sequence_length": length, "method": "lora", "autocast": False}
        answer = call("memory", job=job, layout={"per_device_batch_size": 8})
        return next(item["bytes"] for item in answer["breakdown"] if item["name"] == "activations")

    one_token = activations(128) - activations(127)
    one_token_and_a_chunk = activations(129) - activations(128)
    states = 24 * 8 * (32 * 128 * 128 * 4)  # linear layers x rows x one fp32 state
    assert activations(130) - activations(129) == one_token
    assert one_token_and_a_chunk > one_token + states


def test_answers_say_which_code_is_assumed_and_that_its_speed_is_unmeasured():
    request = {"job": {"hf_config": TEXT, "sequence_length": 512}, "layout": {"gpu": "h100"}}
    speed = call("throughput", request)
    for answer in (call("memory", request), speed):
        assert any("flash-linear-attention" in each for each in answer["assumptions"])
    assert "speed_evidence_thin" in codes(speed["warnings"])


def test_the_kernels_keep_no_state_for_each_chunk():
    def activations(length):
        job = {"hf_config": TEXT, "sequence_length": length, "method": "lora", "recurrent_kernels": True}
        answer = call("memory", job=job | {"autocast": False}, layout={"per_device_batch_size": 64})
        assert any("not checked on a GPU" in each for each in answer["assumptions"])
        return part(answer, "activations")

    one_token = activations(1024) - activations(1023)
    systems = 24 * 64 * (32 * 64 * 64 * 2)  # linear layers x rows x one chunk's 16-bit system for each head
    assert activations(1025) - activations(1024) == one_token + systems


def test_flops_count_the_projections_and_the_matmuls_of_each_chunk():
    """One linear layer more, at 128 tokens. A matmul's backward pass is two more of its size."""
    width, key, value, heads, mlp, tokens = 4096, 16 * 128, 32 * 128, 32, 12288, 128
    projections = width * (2 * key + value + value + 2 * heads) + value * width
    with_keys = 2 * heads * 64 * 128  # k k^T and q k^T, within a chunk
    scan = 3 * heads * 128 * 128 + heads * 64 * 128  # two reads and a write of the state, and the chunk's own values

    def flops(layers):
        config = TEXT | {"num_hidden_layers": layers}
        return call("throughput", job={"hf_config": config, "sequence_length": tokens}, layout={"gpu": "h100"})

    added = flops(2)["flops_per_step"] - flops(1)["flops_per_step"]
    assert added == 6 * tokens * (projections + with_keys + scan + 3 * width * mlp)


def test_value_heads_must_be_a_multiple_of_key_heads():
    with pytest.raises(InvalidRequestError, match="linear_num_key_heads is 5, which does not divide 32 value heads"):
        call("memory", job={"hf_config": TEXT | {"linear_num_key_heads": 5}, "sequence_length": 8})
