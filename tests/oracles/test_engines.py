"""A few live recordings of the real engines, against the estimate."""

import json
import subprocess
import sys
from pathlib import Path

from tests.cases import call, percent_errors

RECORDER = Path(__file__).with_name("record_engines.py")
SETUPS = [
    {"sharding": "zero2", "gpu_count": 4, "rank": 3, "zero": {"reduce_bucket_size": 100_000, "overlap_comm": True}},
    {"sharding": "zero3", "gpu_count": 8, "zero": {"reduce_bucket_size": 100_000}},
    {"sharding": "fsdp", "gpu_count": 8, "engine": {"fsdp_version": 1}},
    {"sharding": "hybrid", "gpu_count": 8, "gpus_per_node": 4, "engine": {"fsdp_version": 2}},
]


def test_the_estimate_follows_the_real_engines():
    command = [sys.executable, str(RECORDER), *map(json.dumps, SETUPS)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
    cases = [json.loads(line) for line in printed.splitlines()]
    assert len(cases) == len(SETUPS)
    for case in cases:
        [error] = percent_errors(case, call(case["route"], case["request"]))
        assert -2 <= error <= 15, case["request"]
