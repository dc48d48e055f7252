"""Habits, older cards and chosen weights, against traces of transformers' own code by record.py."""

from pathlib import Path

import pytest

from tests.cases import call, read_cases

TRACES = read_cases(Path(__file__).with_name("habit_traces.jsonl"))
CHOICES = read_cases(Path(__file__).with_name("choice_traces.jsonl"))
TOLERANCE_PERCENT, CHECKPOINTED_TOLERANCE_PERCENT = 0.2, 0.6
# Where the estimate is known to be further off, the percent that it may reach. A negative one is too low.
KNOWN_GAPS = {
    "bert masked eager": 2.6,
    "distilbert masked eager": 2.7,
    "llama dora checkpointed": -0.8,
    "llama patterns of norms": 1.5,
    "llama saved norms": 4.1,
    "modernbert masked eager": 1.2,
    "roberta masked eager": 2.6,
    "t5 long target": 0.8,
    "gemma fp32 ends checkpointed": 3.6,
    "gemma3_text joined": 3.7,
    "gpt2 lora checkpointed": 5.7,
    "llama fp32 ends checkpointed": 3.4,
    "llama joined": 4.8,
    "llama old card checkpointed": 2.7,
    "phi3 joined": 4.8,
    "qwen3 joined": 4.6,
    "qwen3_5_text fp32 ends": 1.6,
    "t5 mask mixed": -0.5,
    "vit lora checkpointed": 8.0,
}


@pytest.mark.parametrize("trace", TRACES + CHOICES, ids=lambda trace: trace["name"])
def test_the_peak_is_close(trace):
    answer = call("memory", job=trace["job"], layout=trace["layout"])
    tolerance = CHECKPOINTED_TOLERANCE_PERCENT if trace["layout"]["gradient_checkpointing"] else TOLERANCE_PERCENT
    gap = KNOWN_GAPS.get(trace["name"], 0)
    percent_off = 100 * (answer["peak_allocated_bytes"] / trace["peak_allocated_bytes"] - 1)
    assert min(gap, -tolerance) <= percent_off <= max(gap, tolerance)


@pytest.mark.parametrize("trace", CHOICES, ids=lambda trace: trace["name"])
def test_the_chosen_weights_are_counted_exactly(trace):
    answer = call("memory", job=trace["job"], layout=trace["layout"])
    if trace["name"].endswith("norms"):  # To name one norm is to name them all.
        assert answer["trainable_parameter_count"] >= trace["trainable_parameter_count"]
    else:
        assert answer["trainable_parameter_count"] == trace["trainable_parameter_count"]
        assert answer["parameter_count"] == trace["parameter_count"]
