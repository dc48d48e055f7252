"""TRL's own ORPO step, traced on hollow tensors, against the estimate."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from accelerate.utils import convert_outputs_to_fp32
from trl.experimental.orpo import ORPOTrainer

from tests.cases import call
from tests.oracles.test_dpo_trace import CONFIG, ValueTracker
from tests.oracles.trace_memory import Recipe, build, like_cuda


def bare_trainer():
    """With only what its loss reads."""
    trainer = object.__new__(ORPOTrainer)
    trainer.accelerator = SimpleNamespace(device="cpu", gather_for_metrics=lambda value: value)
    trainer.is_encoder_decoder = trainer.aux_loss_enabled = False
    trainer.padding_value, trainer.beta = 0, 0.1
    return trainer


def trace_orpo(recipe):
    with (
        patch("transformers.masking_utils.find_packed_sequence_indices", lambda _: None),
        like_cuda(),
        ValueTracker() as tracker,
    ):
        model = build(CONFIG, recipe)
        if recipe.autocast or recipe.precision == "bf16_mixed":  # as accelerate prepares a model
            model.forward = convert_outputs_to_fp32(torch.autocast("cpu", torch.bfloat16)(model.forward))
        optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
        for _ in range(2):
            tracker.phase = "forward"
            ids = torch.ones(recipe.per_device_batch_size, recipe.sequence_length, dtype=torch.long)
            names = ("input_ids", "attention_mask", "labels")
            batch = {f"{side}_{name}": ids for side in ("chosen", "rejected") for name in names}
            loss, _ = bare_trainer().get_batch_loss_metrics(model, batch)
            tracker.phase = "backward"
            loss.backward()
            tracker.phase = "optimizer"
            optimizer.step()
            optimizer.zero_grad()
    return max(tracker.peaks.values())


@pytest.mark.parametrize(
    ("method", "precision", "checkpointing", "batch"),
    [
        ("full", "bf16", False, 4),
        ("full", "bf16_mixed", True, 2),
        ("lora", "bf16", False, 1),
        ("lora", "bf16", True, 4),
    ],
)
def test_the_estimate_is_within_a_twentieth_of_trl(method, precision, checkpointing, batch):
    layout = {"per_device_batch_size": batch, "gradient_checkpointing": checkpointing}
    job = {"method": method, "precision": precision, "sequence_length": 2048}
    traced = trace_orpo(Recipe(**job, **layout, autocast=True, lora_rank=16, lora_targets="all-linear"))
    answer = call("memory", job=job | {"hf_config": CONFIG, "stage": "orpo"}, layout=layout)
    print(f"{method} {precision}: {answer['peak_allocated_bytes'] / traced - 1:+.1%}")
    assert answer["peak_allocated_bytes"] == pytest.approx(traced, rel=0.05)
