"""Everyday plans as the command prints them. A difference says that something moved, not what is right."""

import pytest

from tests.cases import call
from tests.golden_files import assert_golden
from trainplan.cli.render import render


def everyday(model, length, examples, target, epochs=1, **more):
    job = {"model": model, "sequence_length": length} | more.pop("job", {})
    return {
        "job": job,
        "run": {"dataset_examples": examples, "epochs": epochs} | more.pop("run", {}),
        "target_batch_size": target,
    } | more


EVERYDAY = {
    "qlora-8b": everyday("Llama-3.1-8B", 2048, 50_000, 32, job={"method": "qlora"}, providers=["aws"]),
    "qlora-70b": everyday("Llama-3.1-70B", 2048, 50_000, 32, job={"method": "qlora"}, gpus=["h100", "a100-80gb"]),
    "qlora-7b-t4": everyday(
        "Qwen2.5-7B",
        1024,
        10_000,
        16,
        job={"method": "qlora", "precision": "fp16_mixed", "loss": "fused_linear"},
        gpus=["t4"],
    ),
    "full-1b": everyday("Llama-3.2-1B", 2048, 200_000, 128, deadline_hours=12, providers=["lambda"]),
    "full-8b": everyday("Llama-3.1-8B", 4096, 100_000, 128, deadline_hours=8, setup_hours=0.5),
    "full-70b": everyday("Llama-3.1-70B", 4096, 200_000, 256, deadline_hours=24, gpus=["h100", "h200"]),
    "dpo-8b": everyday(
        "Qwen3-8B", 2048, 60_000, 64, job={"stage": "dpo", "method": "lora", "loss": "chunked"}, providers=["lambda"]
    ),
    "pretrain-70b": everyday(
        "Llama-3.1-70B",
        8192,
        10**8,
        1024,
        job={"kernels": "fused", "attention": "flash_attention"},
        run={"trainer": "megatron"},
        gpus=["h100"],
        deadline_hours=720,
    ),
    "bert": everyday("bert-base-uncased", 128, 393_000, 32, epochs=3),
    "resnet-50": everyday("resnet-50", None, 1_281_167, 256, epochs=90, deadline_hours=24, providers=["aws"]),
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_golden_plans(name):
    text = render("PlanRun", call("plan", EVERYDAY[name]))
    assert max(map(len, text.splitlines())) <= 100
    assert_golden(f"plans/{name}.txt", text + "\n")
