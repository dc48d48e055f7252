"""The flags that the command prints with a remedy make the run fit when they are typed back."""

import pytest

from trainplan.cli import main

LARGE = "--model Llama-3.1-70B --sequence-length 1024 --gpu h100 --gradient-checkpointing"
SMALL = "--model Llama-3.1-8B --sequence-length 4096 --method lora --gpu l40s --gradient-checkpointing"


@pytest.mark.parametrize(
    ("others", "flag", "value"),
    [
        (
            f"{LARGE} --gpu-count 64 --sharding fsdp --gradient-accumulation-steps 2",
            "--layout.engine.keep-whole-gradients",
            "yes",
        ),
        (f"{LARGE} --gpu-count 8 --sharding zero3 --offload optimizer", "--host-memory-bytes", "9000"),
        (f"{SMALL} --loss fused_linear --per-device-eval-batch-size 8", "--evaluation-loss", "standard"),
    ],
)
def test_a_remedys_flags_can_be_typed_back(others, flag, value, capsys):
    assert main(["memory", *others.split(), f"{flag}={value}"]) == 1
    text = capsys.readouterr().out
    assert "PEAK_PHASE" not in text
    [printed] = [word for word in text.split() if word.startswith(f"{flag}=")]
    assert main(["memory", *others.split(), printed]) == 0
