"""Estimates against the real DDP, FSDP and DeepSpeed, as tests/oracles/record_engines.py recorded them on a CPU.

engines.jsonl has full tuning on rank 0. sampled_engines.jsonl is `--sample` with seed 1, recorded after the arithmetic
was written: it has other shapes and ranks, LoRA, hybrid sharding, FSDP1 and offload.
"""

from pathlib import Path

import pytest

from tests.cases import call, percent_errors, percentile, read_cases

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["engines.jsonl", "sampled_engines.jsonl"])
def test_the_peak_is_close_and_never_far_below(name):
    cases = [case for case in read_cases(HERE / name) if "near" in case]
    errors = [error for case in cases for error in percent_errors(case, call(case["route"], case["request"]))]
    assert percentile(errors, 50) <= 5
    assert percentile(errors, 90) <= 15
    assert min(errors) >= -2


def test_the_gpu_and_the_host_together_cover_an_offloaded_run():
    """On a CPU the two are one memory, and nothing is pinned."""
    cases = [case for case in read_cases(HERE / "sampled_engines.jsonl") if case["group"] == "offload"]
    assert cases
    for case in cases:
        layout = case["request"]["layout"] | {"gpus_per_node": 1, "engine": {"pin_memory": False}}
        memory = call(case["route"], case["request"], layout=layout)["memory"]
        together = memory["peak_allocated_bytes"] + memory["host_memory_bytes"]
        assert 0.98 <= together / case["measured"]["peak_with_host_bytes"] <= 1.35
