"""DPO on full logits, traced on hollow tensors, against the estimate.

Neither trainer can be installed beside the others here, so each one's few operations on the logits are written out.
"""

import pytest
import torch
from accelerate.utils import convert_outputs_to_fp32

from tests.cases import call
from tests.oracles.test_dpo_trace import CONFIG
from tests.oracles.trace_memory import Recipe, Tracker, build, like_cuda, masks_of


def as_llama_factory(logits, ids):
    """0.9.5's get_batch_logps. CUDA's log-softmax copies a slice before it starts, which the tracer would not see."""
    log_shares = logits[:, :-1].contiguous().log_softmax(-1)
    return log_shares.gather(2, ids[:, 1:, None]).sum()


def as_older_trl(logits, ids):
    """0.19's selective_log_softmax on fp32 logits, which goes row by row."""
    totals = torch.stack([row.logsumexp(-1) for row in logits])
    return (logits.gather(2, ids[..., None])[..., 0] - totals).sum()


def trace_dpo(recipe, log_probability):
    with masks_of(recipe), like_cuda(), Tracker() as tracker:
        model = build(CONFIG, recipe)
        model.forward = convert_outputs_to_fp32(torch.autocast("cpu", torch.bfloat16)(model.forward))
        optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
        for _ in range(2):
            tracker.phase = "forward"
            ids = torch.ones(2 * recipe.per_device_batch_size, recipe.sequence_length, dtype=torch.long)
            logits = model(input_ids=ids).logits  # held for the metrics
            trained = log_probability(logits, ids)
            with torch.no_grad(), model.disable_adapter():
                reference = log_probability(model(input_ids=ids).logits, ids)
            del logits
            tracker.phase = "backward"
            (trained - reference).backward()
            tracker.phase = "optimizer"
            optimizer.step()
            optimizer.zero_grad()
    return max(tracker.peaks.values())


@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_estimate_is_llama_factorys_and_covers_older_trl(checkpointing):
    layout = {"per_device_batch_size": 2, "gradient_checkpointing": checkpointing}
    job = {"method": "lora", "precision": "bf16", "sequence_length": 2048}
    recipe = Recipe(**job, **layout, lora_rank=16, lora_targets="all-linear")
    peak = call("memory", job=job | {"hf_config": CONFIG, "stage": "dpo"}, layout=layout)["peak_allocated_bytes"]
    factory, older = trace_dpo(recipe, as_llama_factory), trace_dpo(recipe, as_older_trl)
    print(f"LLaMA-Factory {peak / factory - 1:+.1%}, TRL 0.19 {peak / older - 1:+.1%}")
    assert peak == pytest.approx(factory, rel=0.01)
    assert peak >= older
