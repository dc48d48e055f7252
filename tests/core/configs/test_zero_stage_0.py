"""With 16-bit weights, DeepSpeed's stage 0 keeps fp32 masters, which the estimate of DDP lacks."""

import pytest

from tests.cases import call

STAGE_0 = '{"train_micro_batch_size_per_gpu": 1, "bf16": {"enabled": true}, "zero_optimization": {"stage": 0}}'


@pytest.mark.parametrize(
    ("job", "verdict"),
    [
        ({"precision": "bf16"}, "VERDICT_UNKNOWN"),
        ({"precision": "fp16"}, "VERDICT_UNKNOWN"),
        ({"precision": "bf16_mixed"}, "VERDICT_FITS"),  # Its fp32 weights stand for the masters.
        ({"precision": "bf16", "method": "lora"}, "VERDICT_FITS"),  # Adapters are counted in fp32.
    ],
)
def test_a_run_whose_masters_are_not_counted_never_fits(job, verdict):
    job = {"model": "Llama-3.2-1B", "sequence_length": 256} | job
    assert call("check", content=STAGE_0, job=job, layout={"gpu": "h100"})["memory"]["verdict"] == verdict
