"""LLaMA-Factory's YAML: Trainer's keys, with its own for the model, the method and the data."""

from typing import Any

from trainplan_service.core.configs.reading.reading import ALL_LINEAR, Key, Reading, effects, setting, write_keys
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import FILL_IN, ZERO_STAGES, Draft, to_yaml, torchrun_flags
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.launchers import fsdp
from trainplan_service.core.schema.job import Job
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.transformers import hugging_face

FILENAME = "llama_factory.yaml"
TRAINER: Trainer = "transformers"
MARKS = "finetuning_type cutoff_len stage template lora_target quantization_bit"
TRANSFORMERS = (4, 55)  # the oldest that LLaMA-Factory 0.9.5 runs on; the file suits all that it does
LENGTH = Key("job.sequence_length", "cutoff_len", "count", 2048)
LORA_KEYS = (Key("job.lora_rank", "lora_rank", "count", 8), Key("job.lora_dropout", "lora_dropout", "number", 0.0))
ATTENTION = {"sdpa": "sdpa", "disabled": "eager", "fa2": "flash_attention", "fa3": "flash_attention"}
STAGES = {"sft": "sft", "pt": "sft", "dpo": "dpo", "rm": "", "ppo": "", "kto": ""}  # the last three are not modelled
KNOWN = hugging_face.KNOWN | fsdp.KNOWN | effects(
    harmless="""
        template dataset_dir eval_dataset media_dir train_on_prompt mask_history streaming buffer_size mix_strategy
        interleave_probs overwrite_cache preprocessing_* eval_num_beams ignore_pad_token_for_loss eval_on_each_dataset
        tool_format default_system enable_thinking preserve_thinking tokenized_path data_shared_file_system
        adapter_name_or_path adapter_folder create_new_adapter cache_dir use_fast_tokenizer resize_vocab
        split_special_tokens add_tokens add_special_tokens new_special_tokens* init_special_tokens model_revision
        low_cpu_mem_usage rope_scaling moe_aux_loss_coef use_reentrant_gc train_from_scratch infer_* offload_folder
        use_kv_cache hf_hub_token ms_hub_token om_hub_token print_param_status trust_remote_code quantization_*
        double_quantization export_* vllm_* sglang_* lora_* loraplus_* use_rslora pissa_* pref_* dpo_* kto_* ppo_*
        simpo_gamma ld_alpha galore_* apollo_* badam_* oft_* freeze_* swanlab_* use_swanlab compute_accuracy
        disable_shuffling early_stopping_steps plot_loss ray_* resources_per_worker placement_strategy master_*
        enable_torch_profiler profile* do_sample temperature top_p top_k num_beams max_new_tokens repetition_penalty
        length_penalty skip_special_tokens
    """,
    adds="""
        additional_target use_dora upcast_* ref_model* reward_model* image_* video_* audio_* use_audio_in_video
        crop_to_patches visual_inputs use_dft_loss use_asft_loss use_eaft_loss
    """,
    saves="use_galore use_apollo use_badam use_adam_mini use_muon use_unsloth use_llama_pro use_kt kt_* use_v1_kernels",
    either="fp8* use_mca use_hyper_parallel shift_attn mixture_of_depths",
)  # fmt: skip


def command(launch: Launch) -> str:
    return f"torchrun {torchrun_flags(launch)} -m llamafactory.launcher {FILENAME}"


def write(draft: Draft) -> str:
    job, layout, run = draft.job, draft.launch.layout, draft.launch.run
    keys: dict[str, Any] = {
        "model_name_or_path": draft.model_name,
        "stage": job.stage if job else "sft",
        "do_train": True,
        "dataset": f"{FILL_IN}_DATASET",
        "template": f"{FILL_IN}_TEMPLATE",
        **write_keys(draft, [LENGTH]),
        "packing": draft.packed,
        "val_size": run.validation_fraction or None,
        "output_dir": "output",
        **hugging_face.write_batch(draft, TRANSFORMERS),
    }
    if job is None:
        return draft.header() + to_yaml(keys)
    if layout.per_device_eval_batch_size and not run.validation_fraction:
        keys["eval_dataset"] = f"{FILL_IN}_EVALUATION_DATASET"
    if job.stage == "dpo":
        draft.refuse_packing()
    keys |= _write_method(draft, job) | hugging_face.write_training(draft, job, TRANSFORMERS)
    # bf16 alone upcasts what is trained, which adapters and DeepSpeed's master weights are in any case.
    upcast = layout.sharding in ZERO_STAGES or (job.method != "full" and job.autocast is not False)
    keys["pure_bf16"] = job.precision == "bf16" and not upcast
    keys["flash_attn"] = hugging_face.name_of(job.attention, ATTENTION)
    keys["enable_liger_kernel"] = _uses_liger(draft, job)
    keys["disable_gradient_checkpointing"] = not layout.gradient_checkpointing
    if layout.gradient_checkpointing:
        keys["use_unsloth_gc"] = layout.checkpoint_policy == "offload"
        keys["use_reentrant_gc"] = False
        if layout.checkpoint_policy == "selective":
            draft.substitute("layout.checkpoint_policy", "full")
    return draft.header() + to_yaml(keys)


def _write_method(draft: Draft, job: Job) -> dict[str, Any]:
    draft.allow("job.task", "causal_lm")
    draft.allow("job.quantize_experts", False)
    if job.method == "full":
        return {"finetuning_type": "full"}
    draft.allow("job.precision", "bf16", "bf16_mixed", "fp16_mixed")
    if job.precision != "bf16":
        draft.substitute("job.precision", "bf16", "a frozen base in 16 bits")
    draft.skip_experts()
    targets = "all" if ALL_LINEAR[0] in job.lora_targets else ",".join(job.lora_targets)
    keys = {"finetuning_type": "lora", **write_keys(draft, LORA_KEYS), "lora_target": targets}
    if job.method == "qlora":
        keys["quantization_bit"] = 8 if job.quantization == "int8" else 4
        keys["double_quantization"] = job.quantization == "nf4_double"
    return keys


def _uses_liger(draft: Draft, job: Job) -> bool:
    """One switch turns on Liger's layers and its loss, which keeps the logits when DPO needs them."""
    if job.kernels != "fused" and job.loss == "standard":
        return False
    if job.stage == "dpo":
        draft.allow("job.loss", "standard")
    elif job.loss != "fused_linear":
        draft.substitute("job.loss", "fused_linear")
    if job.kernels == "compiled":
        raise draft.cannot("job.loss", "its only other loss comes with Liger's kernels")
    if job.kernels == "stock":
        draft.substitute("job.kernels", "fused")
    return True


def read(source: Source, reading: Reading) -> None:
    source.refuse_duplicates("LLaMA-Factory")
    reading.put("job.model", source.text("model_name_or_path"), source, "model_name_or_path")
    hugging_face.read_trainer(source, reading)
    stage = source.choice("stage", STAGES)
    reading.put("job.stage", stage or "sft", source, "stage")
    if stage == "":
        reading.skip(source, "stage", "adds")
    if stage == "dpo" and source.text("pref_loss") in ("orpo", "simpo"):
        reading.skip(source, "pref_loss", "saves")  # they hold no reference model
    _read_data(source, reading)
    _read_method(source, reading)
    _read_precision(source, reading)

    on = not source.flag("disable_gradient_checkpointing") or bool(reading.of_file("layout.gradient_checkpointing"))
    hugging_face.read_checkpointing(source, reading, default=False)  # Trainer's key turns it on, but never off
    if on or not reading.of_file("layout.gradient_checkpointing"):
        reading.put("layout.gradient_checkpointing", on, source, "disable_gradient_checkpointing")
    if source.flag("use_unsloth_gc"):
        reading.put("layout.checkpoint_policy", "offload", source, "use_unsloth_gc")
    older = {"true": "flash_attention", "false": None, "off": "eager"}
    reading.put(
        "job.attention", source.choice("flash_attn", {"auto": None, **ATTENTION, **older}), source, "flash_attn"
    )
    hugging_face.read_liger(source, reading)
    if source.flag("enable_liger_kernel"):
        reading.put("job.kernels", "fused", source, "enable_liger_kernel")
        if stage in (None, "sft"):
            reading.put("job.loss", "fused_linear", source, "enable_liger_kernel")
    reading.sort_leftovers(source, KNOWN)


def _read_data(source: Source, reading: Reading) -> None:
    packs = source.text("stage") == "pt"
    reading.take(source, [LENGTH, Key("run.packing", "packing", "flag", packs)])
    if source.flag("neat_packing"):
        reading.put("run.packing", True, source, "neat_packing")
    if reading.take_held_out(source, "val_size") and source.peek("eval_dataset"):
        raise source.would_fail("val_size", "and eval_dataset are both set; keep one")
    datasets = max(len(_split(source, "dataset")), 1)
    if most := source.count("max_samples", least=1):
        reading.most_examples = setting(most * datasets, source, "max_samples")
        if datasets > 1:
            reading.steps_are_exact = False
            reading.assumptions.append(f"max_samples caps each of the {datasets} datasets, taken to be of one size.")


def _read_method(source: Source, reading: Reading) -> None:
    kind = source.choice("finetuning_type", {each: each for each in ("lora", "full", "freeze", "oft")}) or "lora"
    bits = None if source.peek("quantization_bit") in ("none", "None") else source.count("quantization_bit")
    reading.put("job.method", "lora" if kind in ("lora", "oft") else "full", source, "finetuning_type")
    if kind in ("freeze", "oft"):
        reading.skip(source, "finetuning_type", "saves" if kind == "freeze" else "either")
    if bits is not None:
        if kind in ("full", "freeze"):
            raise source.would_fail("quantization_bit", f"needs finetuning_type: lora, but that is {kind}")
        if source.text("quantization_method") not in (None, "bnb", "bitsandbytes"):
            reading.skip(source, "quantization_method", "either")
        elif bits not in (4, 8):
            raise source.would_fail("quantization_bit", f"is {bits}, but bitsandbytes takes 4 or 8")
        four = "nf4" if source.flag("double_quantization") is False else "nf4_double"
        reading.put("job.method", "qlora", source, "quantization_bit")
        reading.put("job.quantization", "int8" if bits > 4 else four, source, "quantization_bit")
    if reading.get("job.method") == "full":
        reading.ignore(source, "additional_target")
    else:
        reading.take(source, LORA_KEYS)
        names, reading.adapts_linear_layers_only = _split(source, "lora_target"), True
        reading.take_targets(source, "lora_target", [*ALL_LINEAR] if names in ([], ["all"]) else names)


def _read_precision(source: Source, reading: Reading) -> None:
    """What is trained is upcast to fp32 unless pure_bf16 is set; a frozen base stays as it was loaded."""
    compute = reading.compute or setting("fp32", source, "bf16")
    if source.flag("pure_bf16"):
        reading.weights = setting("bf16", source, "pure_bf16")
        reading.refused_with_zero3 = "pure_bf16"
    elif reading.get("job.method") == "full":
        reading.weights = compute._replace(value="fp32")
    else:
        reading.weights = compute._replace(value="auto") if compute.value == "fp32" else compute


def _split(source: Source, key: str) -> list[str]:
    return [name.strip() for each in source.names(key) for name in each.split(",") if name.strip()]
