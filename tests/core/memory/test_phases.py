"""Loading, evaluation and saving, on the GPU and on the host. The sizes are worked out from the model's shapes."""

import pytest

from tests.cases import call, codes
from tests.core.memory.by_hand import BF16, FP32, GIB, PURE_BF16, TINY, WORDY, Llama, ask, part, states
from tests.explanations import check_rows

DEEP = Llama(hidden=2048, mlp=8192, layers=64)  # Whole, it outweighs all that one of many GPUs holds in training.
MANY = {"gpu_count": 64, "gpus_per_node": 4, "gradient_checkpointing": True}
FSDP, ZERO3 = MANY | {"sharding": "fsdp"}, MANY | {"sharding": "zero3"}
LARGE_CARD = {"custom_gpu": {"memory_bytes": 1000 * GIB}}
LORA = {"method": "lora"}


def host(answer):
    return answer["peak_host_bytes"], answer.get("peak_host_phase", "").removeprefix("PEAK_PHASE_").lower()


def test_a_well_run_job_holds_nothing_on_the_host():
    assert host(ask(DEEP, FSDP)) == (0, "")


@pytest.mark.parametrize(
    ("loading", "copies"), [("host_once", 1), ("host_each_rank", 4), ("host_then_gpu", 4), ("each_gpu", 0)]
)
def test_a_node_has_a_whole_model_for_each_rank_that_loads_one(loading, copies):
    answer = ask(DEEP, FSDP | {"loading": loading})
    assert host(answer) == (copies * FP32 * DEEP.parameters, "loading" if copies else "")
    assert answer["host_memory_bytes"] == 0


@pytest.mark.parametrize(
    ("job", "layout", "size"),
    [
        (PURE_BF16, FSDP, BF16 * DEEP.parameters),
        ({"precision": "bf16"}, FSDP, FP32 * DEEP.parameters),  # accelerate upcasts it
        ({"precision": "bf16"}, ZERO3, BF16 * DEEP.parameters),
        ({}, ZERO3, FP32 * DEEP.parameters),
        (LORA, FSDP, BF16 * DEEP.parameters + FP32 * DEEP.adapter_parameters()),
        ({"stage": "dpo"}, FSDP, 2 * FP32 * DEEP.parameters),
        ({"stage": "dpo"} | LORA, FSDP, BF16 * DEEP.parameters + FP32 * DEEP.adapter_parameters()),
    ],
)
def test_the_model_is_loaded_in_its_dtype_and_with_its_reference(job, layout, size):
    assert host(ask(DEEP, layout | {"loading": "host_once"}, **job)) == (size, "loading")
    on_gpu = ask(DEEP, layout | {"loading": "each_gpu"}, **job)
    assert on_gpu["peak_phase"] == "PEAK_PHASE_LOADING"
    assert part(on_gpu, "weights") + part(on_gpu, "reference_model") == size


def test_a_gpu_that_loads_the_whole_model_also_has_the_layer_being_sharded():
    answer = ask(DEEP, FSDP | {"loading": "each_gpu"})
    assert answer["peak_allocated_bytes"] == FP32 * (DEEP.parameters + DEEP.layer_parameters)
    assert states(answer) == states(ask(DEEP, FSDP))


def test_a_quantised_model_is_loaded_as_large_as_one_gpu_keeps_it():
    loaded = ask(DEEP, FSDP | {"loading": "each_gpu"}, method="qlora")
    assert part(loaded, "weights") == ask(DEEP, method="qlora")["weights_bytes"]


@pytest.mark.parametrize(("layout", "bytes_per_weight"), [(ZERO3, BF16), (FSDP, FP32)])
def test_deepspeed_casts_on_the_host_before_it_moves_the_model(layout, bytes_per_weight):
    assert part(ask(DEEP, layout | {"loading": "host_then_gpu"}), "weights") == bytes_per_weight * DEEP.parameters


def test_loading_a_model_that_is_not_sharded_adds_nothing():
    assert ask(TINY, {"loading": "each_gpu"}, **LORA)["required_bytes"] == ask(TINY, **LORA)["required_bytes"]


def test_the_steps_holes_do_not_lie_on_top_of_loading():
    layout = FSDP | {"loading": "each_gpu"}
    one, two = (ask(DEEP, layout | {"per_device_batch_size": size}, sequence_length=16) for size in (1, 2))
    assert one["required_bytes"] == two["required_bytes"]
    long = {"sequence_length": 65536}
    assert ask(DEEP, layout, **long)["required_bytes"] == ask(DEEP, FSDP, **long)["required_bytes"]


def test_offloaded_shards_are_made_while_one_rank_still_has_the_model():
    frozen_and_adapters = BF16 * DEEP.parameters + FP32 * DEEP.adapter_parameters()
    answer = ask(DEEP, FSDP | {"offload": "all", "loading": "host_once"}, **LORA)
    assert host(answer) == (frozen_and_adapters + 4 * frozen_and_adapters // 64, "loading")


@pytest.mark.parametrize(
    ("job", "layout", "saving", "size"),
    [
        ({}, FSDP, "weights_on_host", FP32 * DEEP.parameters),
        ({}, ZERO3, "weights_on_host", BF16 * DEEP.parameters),
        ({}, FSDP, "all_on_host", 3 * FP32 * DEEP.parameters),  # with AdamW's two moments
        (PURE_BF16, FSDP, "all_on_host", 3 * BF16 * DEEP.parameters),
        (PURE_BF16, ZERO3, "all_on_host", (BF16 + 2 * FP32) * DEEP.parameters),
        (LORA, {}, "weights_on_host", FP32 * DEEP.adapter_parameters()),
        (LORA, FSDP, "weights_on_host", BF16 * DEEP.parameters + FP32 * DEEP.adapter_parameters()),
        ({"stage": "dpo"}, FSDP, "weights_on_host", FP32 * DEEP.parameters),
    ],
)
def test_one_rank_gathers_what_is_saved(job, layout, saving, size):
    assert host(ask(DEEP, layout | {"saving": saving}, **job)) == (size, "saving")


def test_saving_comes_on_top_of_offloading():
    layout = ZERO3 | {"offload": "optimizer"}
    offloaded = ask(DEEP, layout)["host_memory_bytes"]
    assert host(ask(DEEP, layout)) == (offloaded, "backward")
    saving = ask(DEEP, layout | {"saving": "weights_on_host"})
    assert host(saving) == (offloaded + BF16 * DEEP.parameters, "saving")
    assert saving["host_memory_bytes"] == offloaded


def test_saving_gathers_fp32_weights_on_the_gpu_where_training_gathers_16_bit_ones():
    job = LORA | {"precision": "bf16_mixed", "lora_rank": 1}
    answer = ask(WORDY, FSDP | {"saving": "weights_on_host", "engine": {"fsdp_version": 1}}, **job)
    assert answer["peak_phase"] == "PEAK_PHASE_SAVING"
    whole = WORDY.outer_parameters + WORDY.layer_parameters + WORDY.layer_adapter_parameters(rank=1)
    assert part(answer, "communication_buffers") == FP32 * whole


def test_evaluation_has_its_own_loss():
    job, layout = LORA | {"sequence_length": 1024}, {"per_device_eval_batch_size": 8}
    standard = ask(WORDY, layout, **job)
    assert standard["peak_phase"] == "PEAK_PHASE_EVALUATION"
    assert (
        ask(WORDY, layout, **job, loss="fused_linear", evaluation_loss="standard")["breakdown"] == standard["breakdown"]
    )
    assert part(ask(WORDY, layout, **job, loss="fused_linear"), "logits") < part(standard, "logits")
    assert ask(WORDY, **job, evaluation_loss="fused_linear")["breakdown"] == ask(WORDY, **job)["breakdown"]


@pytest.mark.parametrize(("job", "size"), [({}, FP32), (PURE_BF16, BF16), ({"stage": "dpo"}, 2 * FP32)])
def test_gathered_logits_are_held_twice_and_end_on_each_ranks_host(job, size):
    answer = ask(WORDY, {"gpu_count": 2}, sequence_length=64, gathered_predictions=1000, **job)
    logits = 1000 * 64 * WORDY.vocabulary
    assert answer["peak_phase"] == "PEAK_PHASE_EVALUATION"
    assert part(answer, "gathered_predictions") == 2 * size * logits
    assert host(answer) == (2 * max(size, FP32) * logits, "evaluation")


def test_a_few_gathered_logits_stand_beside_a_batch_whose_loss_cannot_be_fused():
    job, layout = LORA | {"sequence_length": 1024}, {"per_device_eval_batch_size": 8}
    gathering = ask(WORDY, layout, **job, loss="fused_linear", gathered_predictions=1)
    held = FP32 * 1024 * WORDY.vocabulary
    assert gathering["peak_allocated_bytes"] == ask(WORDY, layout, **job)["peak_allocated_bytes"] + held


def test_a_classifier_gathers_next_to_nothing():
    assert host(ask(WORDY, task="sequence_classification", gathered_predictions=1000)) == (0, "")


WHOLE = FP32 * DEEP.parameters
ENOUGH = -(-WHOLE * 10 // 9)


@pytest.mark.parametrize(
    ("node", "verdict"), [(ENOUGH, "FITS"), (ENOUGH - 1, "TIGHT"), (WHOLE, "TIGHT"), (WHOLE - 1, "DOES_NOT_FIT")]
)
def test_the_verdict_covers_nine_tenths_of_the_host(node, verdict):
    layout = FSDP | LARGE_CARD | {"loading": "host_once", "host_memory_bytes": node}
    answer = call("memory", job={"hf_config": DEEP.config, "sequence_length": 1}, layout=layout, explain=True)
    assert answer["verdict"] == f"VERDICT_{verdict}"
    assert (answer["max_per_device_batch_size"] > 0) == (verdict == "FITS")
    assert ("host_memory_exceeded" in codes(answer["warnings"])) == (verdict != "FITS")
    verdicts = {row["quantity"]: row["value"] for row in answer["explanation"] if "verdict" in row["quantity"]}
    on_gpu = "verdict" if verdict == "FITS" else "GPU memory verdict"
    assert verdicts == {"host verdict": verdict.lower(), on_gpu: "fits"}
    check_rows(answer["explanation"])


def test_the_host_is_warned_about_without_a_gpu():
    answer = ask(DEEP, FSDP | {"saving": "weights_on_host", "host_memory_bytes": 1})
    [warning] = answer["warnings"]
    assert warning["message"].startswith("Host memory runs out in the saving phase.")


def test_offloaded_checkpoints_limit_the_batch_by_the_host():
    each_example = TINY.layers * 128 * BF16 * TINY.hidden
    layout = LARGE_CARD | {"gradient_checkpointing": True, "checkpoint_policy": "offload"}
    answer = ask(TINY, layout | {"host_memory_bytes": 10 * each_example}, sequence_length=128, **PURE_BF16)
    assert answer["max_per_device_batch_size"] == 9


@pytest.mark.parametrize(
    ("job", "layout", "phase"),
    [
        ({"method": "qlora"}, {"loading": "each_gpu"}, "LOADING"),
        ({"stage": "dpo"}, {"loading": "host_then_gpu", "saving": "all_on_host", "offload": "all"}, "LOADING"),
        ({"gathered_predictions": 500}, {"checkpoint_policy": "offload"}, "EVALUATION"),
    ],
)
def test_the_rows_of_each_phase_are_true(job, layout, phase):
    job = {"model": "Llama-3.1-70B", "sequence_length": 512} | job
    answer = call("memory", job=job, layout=FSDP | {"gpu": "l40s", "host_memory_bytes": 2**38} | layout, explain=True)
    assert answer["peak_phase"] == f"PEAK_PHASE_{phase}"
    assert sum(item["bytes"] for item in answer["breakdown"]) == answer["peak_allocated_bytes"]
    check_rows(answer["explanation"])


def test_the_rows_of_a_run_that_cannot_start_are_true_of_its_memory():
    job = {"hf_config": TINY.config, "sequence_length": 8, "attention": "flash_attention"}
    answer = call("memory", job=job, layout={"gpu": "t4"}, explain=True)
    last = answer["explanation"][-1]
    assert (answer["verdict"], last["quantity"], last["value"]) == (
        "VERDICT_DOES_NOT_FIT",
        "GPU memory verdict",
        "fits",
    )
    check_rows(answer["explanation"])
