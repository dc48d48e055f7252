"""TRL's YAML, for `trl sft` and `trl dpo`. The command picks the trainer, so the stage is told from the keys."""

from typing import Any

from trainplan_service.core.configs.reading.reading import Key, Reading, effects, write_keys
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import FILL_IN, Draft, to_yaml, torchrun_flags
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.launchers import fsdp
from trainplan_service.core.schema.job import Job
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.transformers import hugging_face, script

FILENAME = "trl.yaml"
TRAINER: Trainer = "transformers"
MARKS = """
    dataset_name dataset_config dataset_mixer dataset_mixture dataset_text_field use_peft lora_r lora_target_modules
    max_length max_seq_length dtype torch_dtype attn_implementation load_in_4bit load_in_8bit datasets packing beta
    num_generations loss_type assistant_only_loss completion_only_loss model_init_kwargs
"""
LORA_KEYS = (Key("job.lora_rank", "lora_r", "count", 16), Key("job.lora_dropout", "lora_dropout", "number", 0.05))
PACKING = Key("run.packing", "packing", "flag", False)
RENAMED = {"max_seq_length": "max_length", "torch_dtype": "dtype", "warmup_ratio": "warmup_steps"}
# Keys that only DPO's config has among the trainers that are modelled, and keys of the trainers that are not.
DPO_KEYS = ("beta", "precompute_ref_log_probs", "max_prompt_length", "f_divergence_type", "ld_alpha", "rpo_alpha")
SFT_LOSSES = ("nll", "chunked_nll", "dft")
GRPO_LOSSES = ("grpo", "dr_grpo", "dapo", "bnpo", "cispo", "sapo")
GENERATION_KEYS = ("num_generations", "use_vllm", "reward_funcs", "reward_weights", "reward_model_name_or_path")
KNOWN = hugging_face.KNOWN | fsdp.KNOWN | effects(
    harmless="""
        dataset* test_split_size streaming model_revision trust_remote_code chat_template chat_template_path eos_token
        pad_token system_prompt truncation_mode truncation_side shuffle_dataset packing_strategy eval_packing
        padding_free pad_to_multiple_of completion_only_loss assistant_only_loss router_aux_loss_coef lora_*
        use_rslora bnb_4bit_* use_bnb_nested_quant ignore_bias_buffers preprocessing_num_workers tokenizer_name_or_path
        auto_insert_empty_system_msg env beta max_prompt_length disable_dropout loss_weights ld_alpha f_divergence_type
        f_alpha_divergence_coef label_smoothing use_weighting discopop_tau rpo_alpha ref_model_* sync_ref_model
        precompute_ref_batch_size max_completion_length model_init_kwargs.revision model_init_kwargs.trust_remote_code
        main_process_* master_* node_rank machine_rank rdzv_* num_of_sequences chars_per_token callbacks benchmarks
    """,
    adds="""
        lora_modules_to_save lora_target_parameters use_dora vllm_* num_generations use_vllm reward_* teacher_*
        model_init_kwargs.use_cache
    """,
    saves="precompute_ref_log_probs model_init_kwargs.use_kernels",
)  # fmt: skip


def command(launch: Launch) -> str:
    stage = launch.workload.job.stage if launch.workload else "sft"
    return f"torchrun {torchrun_flags(launch)} -m trl.scripts.{stage} --config {FILENAME}"


def write(draft: Draft) -> str:
    job, release, run = draft.job, draft.release(TRAINER), draft.launch.run
    keys: dict[str, Any] = {"model_name_or_path": draft.model_name}
    if job:
        keys |= _write_model(draft, job)
    if run.validation_fraction:
        keys |= {"datasets": [{"path": f"{FILL_IN}_DATASET"}], "test_split_size": run.validation_fraction}
    else:
        keys["dataset_name"] = f"{FILL_IN}_DATASET"
    keys["max_length"] = draft.launch.sequence_length
    if job and job.stage == "dpo":
        draft.refuse_packing()
        keys["beta"] = 0.1
    else:
        keys[PACKING.name] = draft.packed
        if draft.packed and not (job and job.attention == "flash_attention"):
            keys["packing_strategy"] = "wrapped"  # the default strategy needs FlashAttention
    keys |= {"output_dir": "output", **hugging_face.write_batch(draft, release)}
    if job:
        keys |= hugging_face.write_training(draft, job, release) | hugging_face.write_checkpointing(draft, release)
        keys["use_liger_kernel"] = job.kernels == "fused"
        if job.kernels == "fused" and job.loss != "fused_linear":
            keys["liger_kernel_config"] = {"fused_linear_cross_entropy": False}
    return draft.header("TRL computes the loss in chunks.") + to_yaml(keys)


def _write_model(draft: Draft, job: Job) -> dict[str, Any]:
    draft.allow("job.task", "causal_lm")
    draft.allow("job.quantize_experts", False)
    if job.loss in ("standard", "in_place") or (job.loss == "fused_linear" and job.kernels != "fused"):
        draft.substitute("job.loss", "chunked")
    keys: dict[str, Any] = {
        "dtype": hugging_face.load_dtype(job),
        "attn_implementation": hugging_face.name_of(job.attention, hugging_face.ATTENTION),
        "use_peft": job.method != "full",
    }
    if job.method != "full":
        keys |= write_keys(draft, LORA_KEYS)
        keys |= {"lora_alpha": 2 * (job.lora_rank or 0), "lora_target_modules": script.targets(job)}
    if job.method == "qlora" and job.quantization == "int8":
        keys["load_in_8bit"] = True
    elif job.method == "qlora":
        keys |= {"load_in_4bit": True, "use_bnb_nested_quant": job.quantization == "nf4_double"}
        keys["bnb_4bit_quant_storage"] = keys["dtype"]  # sharding needs one dtype throughout
    return keys


def read(source: Source, reading: Reading) -> None:
    reading.put("job.model", source.text("model_name_or_path"), source, "model_name_or_path")
    hugging_face.read_trainer(source, reading, bf16_by_default=True)
    hugging_face.read_checkpointing(source, reading, default=True)
    hugging_face.read_liger(source, reading)
    if source.flag("activation_offloading"):
        if reading.get("layout.gradient_checkpointing"):
            reading.put("layout.checkpoint_policy", "offload", source, "activation_offloading")
        else:
            reading.skip(source, "activation_offloading", "saves")
    _read_model(source, reading)
    _read_stage(source, reading)
    _read_launcher(source, reading)

    key = source.first("max_length", "max_seq_length")
    if key in source.tree and source.peek(key) is None and "job.sequence_length" not in reading.request:
        raise RefusalError("MISSING_FIELD", key, "is null, which is no limit; give job.sequence_length")
    reading.take(source, [PACKING, Key("job.sequence_length", key, "count", 1024)])
    reading.take_held_out(source, source.first("test_split_size", "dataset_mixture.test_split_size"))
    if old := [f"{key} (now {new})" for key, new in RENAMED.items() if source.peek(key) is not None]:
        reading.warn(
            "older_keys",
            f"Read as the older TRL that has them: {', '.join(old)}. TRL 1.20's scripts drop these keys silently.",
        )
    reading.sort_leftovers(source, KNOWN)


def _read_model(source: Source, reading: Reading) -> None:
    inner = "model_init_kwargs."
    hugging_face.read_dtype(
        source, reading, f"{inner}dtype", f"{inner}torch_dtype", "dtype", "torch_dtype", default="fp32"
    )
    hugging_face.read_attention(source, reading, source.first(f"{inner}attn_implementation", "attn_implementation"))
    if source.flag("use_flash_attention_2"):
        reading.put("job.attention", "flash_attention", source, "use_flash_attention_2")
    four, eight, adapters = source.flag("load_in_4bit"), source.flag("load_in_8bit"), source.flag("use_peft")
    bits = "load_in_4bit" if four else "load_in_8bit"
    if four and eight:
        raise source.would_fail("load_in_4bit", "and load_in_8bit are both true; keep one")
    if (four or eight) and not adapters:
        raise source.would_fail(bits, "needs use_peft: true, since a quantised model cannot be trained in full")
    reading.put("job.method", "lora" if adapters else "full", source, "use_peft")
    if reading.get("job.method") != "full":
        reading.take(source, LORA_KEYS)
        reading.take_targets(source, "lora_target_modules", source.names("lora_target_modules"))
    else:
        for key in ("lora_modules_to_save", "lora_target_parameters", "use_dora"):
            reading.ignore(source, key)
    if four or eight:
        reading.put("job.method", "qlora", source, bits)
        double = source.flag("use_bnb_nested_quant")
        reading.put("job.quantization", "int8" if eight else "nf4_double" if double else "nf4", source, bits)


def _read_stage(source: Source, reading: Reading) -> None:
    losses = source.names("loss_type")
    if reading.of_file("job.loss") != "fused_linear":  # Liger's
        reading.put("job.loss", "chunked", source, "loss_type")
    others = [key for key in (*GENERATION_KEYS, "desirable_weight") if source.peek(key) is not None]
    if "max_completion_length" in source.tree and "max_length" not in source.tree:
        others.append("max_completion_length")
    if any(loss in (*GRPO_LOSSES, "kto", "simpo") for loss in losses):
        others.append("loss_type")
    dpo = [key for key in DPO_KEYS if source.peek(key) is not None]
    dpo += ["loss_type" for loss in losses if loss not in SFT_LOSSES]
    if others:
        reading.skip(source, others[0], "adds")
        reading.steps_are_exact = False
        reading.warn("unmodeled_stage", f"{others[0]} belongs to a trainer that is not modelled; this counts as SFT.")
    elif dpo:
        reading.put("job.stage", "dpo", source, dpo[0])
    elif "job.stage" not in reading.request:
        reading.assumptions.append("The file is run by `trl sft`; for `trl dpo`, set job.stage.")


def _read_launcher(source: Source, reading: Reading) -> None:
    """`trl sft` hands the keys that it does not know to torchrun or accelerate."""
    nodes = source.count(source.first("nnodes", "num_machines"), least=1) or 1
    reading.put("layout.gpu_count", source.count("num_processes"), source, "num_processes")
    if source.peek("nproc_per_node") in ("gpu", "auto"):
        reading.ignore(source, "nproc_per_node")
    elif per_node := source.count("nproc_per_node", least=1):
        reading.put("layout.gpu_count", per_node * nodes, source, "nproc_per_node")
    if isinstance(source.peek("accelerate_config"), str):
        name, key = source.text("accelerate_config"), "accelerate_config"
        if name in ("zero1", "zero2", "zero3", "fsdp1", "fsdp2"):  # the files that ship with TRL
            reading.put("layout.sharding", "fsdp" if name.startswith("fsdp") else name, source, key)
        elif name not in ("single_gpu", "multi_gpu"):
            reading.awaited["accelerate"] = key
