"""What a card from before Ampere changes: the default precision, SDPA's kernels, and whether a run can start."""

import pytest

from tests.cases import call, codes

JOB = {"model": "Llama-3.2-1B", "method": "lora", "sequence_length": 1024}
FLASH = JOB | {"attention": "flash_attention"}
T4 = {"gpu": "t4"}
PLAN = {"run": {"dataset_examples": 1000}, "target_batch_size": 8, "gpus": ["t4"]}


def memory(job, **layout):
    return call("memory", job=job, layout=layout)


def peak(job, **layout):
    return memory(job, **layout)["peak_allocated_bytes"]


@pytest.mark.parametrize(("method", "precision"), [("full", "fp16_mixed"), ("lora", "fp16"), ("qlora", "fp16")])
def test_a_card_without_bf16_gets_fp16(method, precision):
    job = JOB | {"method": method}
    unset, given = memory(job, **T4), memory(job | {"precision": precision}, **T4)
    assert (unset["warnings"], unset["required_bytes"]) == ([], given["required_bytes"])
    said = [each for each in unset["assumptions"] if each not in given["assumptions"]]
    assert said == [f"The GPU has no bf16, so job.precision is {precision}."]
    assert "gpu_lacks_bf16" not in codes(call("throughput", job=job, layout=T4)["warnings"])


def test_fp16_is_as_large_and_as_fast_as_bf16():
    halves = [JOB | {"precision": precision} for precision in ("bf16", "fp16")]
    assert peak(halves[0]) == peak(halves[1])
    bf16, fp16 = (call("throughput", job=job, layout={"gpu": "h100"}) for job in halves)
    assert bf16["step_seconds"] == fp16["step_seconds"]


@pytest.mark.parametrize(("precision", "warned"), [("fp16", False), ("fp16_mixed", True)])
def test_the_quick_rule_counts_two_bytes_for_each_fp16_state(precision, warned):
    """A billion parameters take 7.5 GiB in four 16-bit states, and 14.9 GiB in fp32."""
    answer = call("quick-batch-size", gpu_memory_gb=8, model_parameters_millions=1000, precision=precision)
    assert ("states_exceed_memory" in codes(answer["warnings"])) == warned


@pytest.mark.parametrize(("precision", "instead"), [("bf16", "fp16"), ("bf16_mixed", "fp16_mixed")])
def test_bf16_keeps_its_warning_and_its_verdict(precision, instead):
    answer = memory(JOB | {"precision": precision, "sequence_length": 64}, **T4)
    assert answer["verdict"] == "VERDICT_FITS"
    assert answer["warnings"][0]["message"].endswith(f"set job.precision to {instead}.")


def test_a_run_that_cannot_start_does_not_fit():
    answer = call("memory", job=FLASH, layout=T4, explain=True)
    assert answer["required_bytes"] < answer["usable_bytes"]
    assert (answer["verdict"], answer["max_per_device_batch_size"]) == ("VERDICT_DOES_NOT_FIT", 0)
    assert codes(answer["warnings"]) == ["gpu_lacks_flash_attention"]
    assert answer["explanation"][-1]["quantity"] == "GPU memory verdict"


@pytest.mark.parametrize("changes", [{}, {"model": "Llama-3.2-3B"}, {"model": "Llama-3.1-8B"}])
def test_every_remedy_lets_it_start(changes):
    job, layout = FLASH | changes, T4 | {"per_device_batch_size": 2}
    remedies = memory(job, **layout)["remedies"]
    assert remedies
    for remedy in remedies:
        after = memory(job | remedy.get("job", {}), **layout | remedy.get("layout", {}))
        assert (after["verdict"], after["required_bytes"]) == ("VERDICT_FITS", remedy["required_bytes"])


@pytest.mark.parametrize(("has_bf16", "verdict"), [(True, "VERDICT_FITS"), (False, "VERDICT_DOES_NOT_FIT")])
def test_a_card_without_bf16_is_too_old_for_flash_attention(has_bf16, verdict):
    assert memory(FLASH, custom_gpu={"memory_bytes": 2**40, "supports_bf16": has_bf16})["verdict"] == verdict


def test_a_batch_that_needs_no_padding_is_covered_too():
    """It has no mask, so its grouped queries get the math kernel."""
    masked = JOB | {"padding_mask": True}
    assert peak(masked, **T4) == peak(JOB, **T4) > peak(masked) > peak(JOB)


def test_the_math_kernel_takes_at_least_the_time_of_fp32_matmuls():
    """Two matmuls forward and four backward, over every pair, in 16 layers of width 2,048. A T4 has 8.1 TFLOPS."""
    job = JOB | {"sequence_length": 8192}
    math, fused = (call("throughput", job=each, layout=T4) for each in (job, job | {"padding_mask": True}))
    assert math["step_seconds"] > fused["step_seconds"]
    assert math["step_seconds"] > 16 * 6 * 2 * 8192**2 * 2048 / 8.1e12


def test_the_planner_gives_such_a_card_fp16():
    plan = call("plan", PLAN, job=JOB)["plan"]
    assert "The GPU has no bf16, so job.precision is fp16." in plan["memory"]["assumptions"]
    assert plan["memory"]["verdict"] == "VERDICT_FITS"
    assert codes(call("plan", PLAN, job=FLASH)["blockers"]) == ["gpu_lacks_flash_attention"]


def test_the_planner_passes_it_over_for_a_trainer_without_fp16():
    answer = call("plan", PLAN, job=JOB, run=PLAN["run"] | {"trainer": "torchtune"})
    assert codes(answer["blockers"]) == ["gpu_lacks_bf16"]
