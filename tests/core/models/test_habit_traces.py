"""A trainer's habits and older cards, against traces of transformers' own code by record.py."""

from pathlib import Path

import pytest

from tests.cases import call, read_cases

TRACES = read_cases(Path(__file__).with_name("habit_traces.jsonl"))
TOLERANCE_PERCENT, CHECKPOINTED_TOLERANCE_PERCENT = 0.2, 0.6
# Where the estimate is known to be further off, the percent that it may reach. A negative one is too low.
KNOWN_GAPS = {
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


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace["name"])
def test_the_peak_is_close(trace):
    answer = call("memory", job=trace["job"], layout=trace["layout"])
    tolerance = CHECKPOINTED_TOLERANCE_PERCENT if trace["layout"]["gradient_checkpointing"] else TOLERANCE_PERCENT
    gap = KNOWN_GAPS.get(trace["name"], 0)
    percent_off = 100 * (answer["peak_allocated_bytes"] / trace["peak_allocated_bytes"] - 1)
    assert min(gap, -tolerance) <= percent_off <= max(gap, tolerance)
