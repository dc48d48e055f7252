"""A torchtune recipe's YAML. The recipe is named on the command line, and on several GPUs it always uses FSDP."""

import re
from typing import Any

from trainplan_service.core.configs.reading.reading import Key, Reading, effects, setting, write_keys
from trainplan_service.core.configs.reading.source import REFERENCE, Source
from trainplan_service.core.configs.writing.draft import FILL_IN, NULL, Draft, to_yaml, torchrun_flags
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.launchers import fsdp
from trainplan_service.core.schema.job import Job
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.torchtune import torchtune_models
from trainplan_service.core.trainers.transformers import script

FILENAME = "torchtune.yaml"
TRAINER: Trainer = "torchtune"
MARKS = "checkpointer enable_activation_checkpointing max_steps_per_epoch metric_logger optimizer_in_bwd"
KEYS = (
    Key("layout.per_device_batch_size", "batch_size", "count"),
    Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count", 1),
    Key("layout.gradient_checkpointing", "enable_activation_checkpointing", "flag", False),
)
PARALLEL_KEYS = (
    Key("layout.tensor_parallel_size", "tensor_parallel_dim", "count", 1),
    Key("layout.context_parallel_size", "context_parallel_dim", "count", 1),
)
LOSSES = {
    "standard": "torch.nn.CrossEntropyLoss",
    "chunked": "torchtune.modules.loss.CEWithChunkedOutputLoss",
    "fused_linear": "torchtune.modules.loss.LinearCrossEntropyLoss",  # only on the main branch
}
KNOWN = effects(
    harmless="""
        output_dir checkpointer ref_checkpointer resume_from_checkpoint save_* enable_async_checkpointing seed shuffle
        cudnn_deterministic_mode clip_grad_norm metric_logger log_* profiler device low_cpu_ram tensor_parallel_plan
        custom_sharded_layers memory_efficient_fsdp_wrap activation_offloading_use_streams collate_fn dataloader
        dataset* batch_size_val run_val_every_n_steps tokenizer.* optimizer.* lr_scheduler.* loss.* model.lora_*
        model.apply_lora_* ac_option fsdp.* fp8_recipe_name enable_loss_parallel
    """,
    adds="model.use_dora teacher_* kd_* quantizer model.image_size tokenizer.image_size policy_model reward_*",
    either="enable_fp8_training model.decoder_trainable model.encoder_trainable model.fusion_trainable",
)


def command(launch: Launch) -> str:
    job = launch.workload.job if launch.workload else Job()
    recipe = f"{'full' if job.method == 'full' else 'lora'}_{'dpo' if job.stage == 'dpo' else 'finetune'}"
    if launch.layout.gpu_count == 1 and launch.layout.offload == "none" and recipe != "full_dpo":
        return f"tune run {recipe}_single_device --config {FILENAME}"
    return f"tune run {torchrun_flags(launch)} {recipe}_distributed --config {FILENAME}"


def write(draft: Draft) -> str:
    job, layout = draft.job, draft.launch.layout
    draft.refuse_parallelism("pipeline_parallel_size")
    keys = {**write_keys(draft, KEYS[:2]), **_write_length(draft)}
    keys |= {name: size for name, size in write_keys(draft, PARALLEL_KEYS).items() if size > 1}
    keys["lr_scheduler"] = {
        "_component_": "torchtune.training.lr_schedulers.get_cosine_schedule_with_warmup",
        "num_warmup_steps": draft.warmup_steps,
    }
    if draft.warmup_steps is None:
        raise draft.cannot("run.warmup_ratio", "give the dataset's size, so that it can be written in steps")
    if job is None:
        keys["tokenizer"] = {"max_seq_len": draft.launch.sequence_length} if draft.launch.sequence_length else None
        keys["dataset"] = {"packed": draft.packed, "split": _split(draft)}
        return f"# Merge these keys into your recipe's config, then run: {draft.command}\n{to_yaml(keys)}"

    family, builder = torchtune_models.builder_for(draft.model_name) or (FILL_IN, f"{FILL_IN}_BUILDER")
    if family == FILL_IN:
        draft.warn("config_needs_a_builder", "torchtune has no builder for this model; name your own in the file.")
    hybrid = layout.sharding == "hybrid" and draft.launch.nodes > 1
    newer = {
        "job.model": family in torchtune_models.UNRELEASED,
        "job.loss": job.loss == "fused_linear",
        "layout.context_parallel_size": layout.context_parallel_size > 1,
        "layout.sharding": hybrid,
    }
    unreleased = [path for path, needed in newer.items() if needed]
    if unreleased and draft.release(TRAINER) <= (0, 6):
        raise draft.cannot(unreleased[0], "it needs torchtune's main branch")
    keys = _write_inputs(draft, job, family, builder) | keys | _write_training(draft, job, bool(unreleased))
    if hybrid:
        keys["data_parallel_shard_dim"], keys["data_parallel_replicate_dim"] = fsdp.mesh_sizes(draft)
    notes = [f"For torchtune {'from its main branch' if unreleased else '0.6'}. The lr is only a common choice."]
    return draft.header(*notes) + to_yaml(keys)


def _write_length(draft: Draft) -> dict[str, Any]:
    """torchtune runs whole epochs, each of which can be capped."""
    run, schedule = draft.launch.run, draft.launch.schedule
    steps = schedule.total_steps if schedule else run.max_steps
    per_epoch = schedule and schedule.steps_per_epoch
    if not run.max_steps and not (run.epochs or 1) % 1:
        return {"epochs": int(run.epochs or 1), "max_steps_per_epoch": run.max_steps_per_epoch or NULL}
    if steps and (not per_epoch or steps <= per_epoch):
        return {"epochs": 1, "max_steps_per_epoch": steps}
    if steps and per_epoch and steps % (epochs := -(-steps // per_epoch)) == 0:
        return {"epochs": epochs, "max_steps_per_epoch": steps // epochs}
    raise draft.cannot("run.max_steps" if run.max_steps else "run.epochs", "torchtune runs whole epochs of one length")


def _split(draft: Draft) -> str:
    percent = 100 * draft.launch.run.validation_fraction
    if abs(percent - round(percent)) > 1e-9:
        raise draft.cannot("run.validation_fraction", "a split takes whole percents")
    return f"train[:{100 - round(percent)}%]" if percent else "train"


def _write_inputs(draft: Draft, job: Job, family: str, builder: str) -> dict[str, Any]:
    """The model, its files and the data."""
    known = torchtune_models.FAMILIES.get(family)
    tokenizer = known.tokenizer if known else f"{FILL_IN}_TOKENIZER"
    files = torchtune_models.TOKENIZER_FILES.get(tokenizer, {"path": "tokenizer.model"})
    checkpointer = {
        "_component_": "torchtune.training.FullModelHFCheckpointer",
        "checkpoint_dir": "${model_dir}",
        "checkpoint_files": [f"{FILL_IN}_EACH_SAFETENSORS_FILE"],
        "output_dir": "${output_dir}",
        "model_type": known.model_type if known else f"{FILL_IN}_MODEL_TYPE",
    }
    dpo = job.stage == "dpo"
    return {
        "model_dir": f"{FILL_IN}_DOWNLOADED_MODEL_FOLDER",
        "output_dir": "output",
        "model": torchtune_models.write_model(draft, job, family, builder),
        "tokenizer": {
            "_component_": f"torchtune.models.{tokenizer}",
            **{key: f"${{model_dir}}/{name}" for key, name in files.items()},
            "max_seq_len": job.sequence_length,
        },
        "checkpointer": checkpointer,
        "ref_checkpointer": checkpointer if dpo and job.method == "full" else None,
        "resume_from_checkpoint": False,
        "save_adapter_weights_only": None if job.method == "full" else False,
        "dataset": {
            "_component_": f"torchtune.datasets.{'preference' if dpo else 'instruct'}_dataset",
            "source": f"{FILL_IN}_DATASET",
            "split": _split(draft),
            "packed": None if dpo else draft.packed,
        },
        "seed": 0,
        "shuffle": True,
    }


def _write_training(draft: Draft, job: Job, unreleased: bool) -> dict[str, Any]:
    layout = draft.launch.layout
    draft.allow("job.precision", "bf16_mixed", "bf16", "fp32")
    draft.allow("job.kernels", "stock", "compiled")
    draft.allow("layout.per_device_eval_batch_size")
    if job.precision == "bf16_mixed":
        draft.substitute("job.precision", "bf16", "pure bf16")
    if job.precision != "fp32" and job.autocast is not False:
        draft.substitute("job.autocast", False, "no autocast")
    usual = draft.launch.workload and draft.launch.workload.architecture.family.attention[0]
    if job.attention != usual:  # torchtune has no key for it
        draft.substitute("job.attention", usual)
    shardings = ("fsdp", "hybrid") if layout.gpu_count > 1 or layout.offload != "none" else ("ddp",)
    if layout.sharding not in shardings:
        draft.substitute("layout.sharding", shardings[0])
    loss = job.loss if job.loss in LOSSES else "chunked"
    if loss == "chunked" and unreleased:
        loss = "fused_linear"
    if job.stage == "dpo":
        draft.allow("job.loss", "standard")
        draft.refuse_packing()
    elif loss != job.loss:
        draft.substitute("job.loss", loss)
    component, options = script.OPTIMIZER_CLASSES[job.optimizer]
    keys = {
        "optimizer": {"_component_": component, **options, "lr": 2e-5 if job.method == "full" else 3e-4},
        "optimizer_in_bwd": False if job.method == "full" else None,
        "loss": {"_component_": "torchtune.rlhf.loss.DPOLoss" if job.stage == "dpo" else LOSSES[loss]},
        "dtype": "fp32" if job.precision == "fp32" else "bf16",
        "device": "cuda",
        "compile": job.kernels == "compiled",
        **write_keys(draft, KEYS[2:]),
        "enable_activation_offloading": layout.gradient_checkpointing and layout.checkpoint_policy == "offload",
        "fsdp_cpu_offload": fsdp.offloads(draft) or None,
        "metric_logger": {
            "_component_": "torchtune.training.metric_logging.DiskLogger",
            "log_dir": "${output_dir}/logs",
        },
    }
    if layout.tensor_parallel_size > 1:
        keys["tensor_parallel_plan"] = {"_component_": "torchtune.models.llama3.base_llama_tp_plan"}
    if layout.gradient_checkpointing and layout.checkpoint_policy == "selective":
        if "full_finetune_distributed" in draft.command:
            keys |= {"enable_activation_checkpointing": False, "ac_mode": "selective", "ac_option": 2}
        else:
            draft.substitute("layout.checkpoint_policy", "full")
    return keys


def read(source: Source, reading: Reading) -> None:
    source.refuse_duplicates("torchtune")
    source.has_references = True
    reading.put("run.trainer", TRAINER, source, "trainer")
    reading.take(source, [*KEYS, *PARALLEL_KEYS, Key("job.sequence_length", "tokenizer.max_seq_len", "count")])
    reading.take(source, [
        Key("run.epochs", "epochs", "count"),
        Key("run.max_steps_per_epoch", "max_steps_per_epoch", "count"),
        Key("run.warmup_steps", "lr_scheduler.num_warmup_steps", "count"),
    ])  # fmt: skip
    torchtune_models.read_model(source, reading)
    _read_optimizer(source, reading)
    _read_data(source, reading)
    _read_layout(source, reading)
    reading.weights = setting(source.choice("dtype", {"bf16": "bf16", "fp32": "fp32"}) or "fp32", source, "dtype")
    reading.compute = reading.weights._replace(value="fp32")
    if source.flag(key := "compile.model" if isinstance(source.peek("compile"), dict) else "compile"):
        reading.put("job.kernels", "compiled", source, key)

    loss = (source.text("loss._component_") or LOSSES["standard"]).rpartition(".")[2]
    losses = {component.rpartition(".")[2]: name for name, component in LOSSES.items()}
    reading.put("job.loss", losses.get(loss), source, "loss._component_")
    if loss in ("DPOLoss", "RSOLoss"):
        reading.put("job.stage", "dpo", source, "loss._component_")
    elif loss not in losses:
        reading.skip(source, "loss._component_", "adds")
    variables = dict.fromkeys(re.findall(REFERENCE, repr(source.tree)), "harmless")
    reading.sort_leftovers(source, variables | KNOWN | {"compile.*": "harmless"})


def _read_optimizer(source: Source, reading: Reading) -> None:
    key = "optimizer._component_"
    name = re.sub(r"Adam(?!W)", "AdamW", (source.text(key) or "AdamW").rpartition(".")[2]).removesuffix("32bit")
    on = {"fused": source.flag("optimizer.fused"), "momentum": source.number("optimizer.momentum")}
    matches = [
        optimizer
        for optimizer, (component, options) in script.OPTIMIZER_CLASSES.items()
        if component.endswith(f".{name}") and all(on[option] for option in options)
    ]
    reading.put("job.optimizer", matches[0] if matches else "adamw_fused", source, key)
    if not matches:
        reading.skip(source, key, "either")
    if source.flag("optimizer_in_bwd"):
        if reading.get("layout.gradient_accumulation_steps") > 1:
            raise source.would_fail("optimizer_in_bwd", "needs gradient_accumulation_steps: 1")
        if source.peek("clip_grad_norm") is not None:
            raise source.would_fail("optimizer_in_bwd", "cannot go with clip_grad_norm; set that to null")
        reading.skip(source, "optimizer_in_bwd", "saves")


def _read_data(source: Source, reading: Reading) -> None:
    datasets = source.peek("dataset")
    if isinstance(datasets, list):
        packed = any(isinstance(each, dict) and each.get("packed") is True for each in datasets)
        reading.put("run.packing", packed, source, "dataset")
    else:
        reading.take(source, [Key("run.packing", "dataset.packed", "flag", False)])
        if share := re.fullmatch(r"\w+\[:(\d\d?)%\]", str(source.peek("dataset.split"))):
            source.raw("dataset.split")
            reading.put("run.validation_fraction", (100 - int(share[1])) / 100, source, "dataset.split")
    if source.count("run_val_every_n_steps"):
        key = source.first("batch_size_val", "batch_size")
        reading.take(source, [Key("layout.per_device_eval_batch_size", key, "count")])


def _read_layout(source: Source, reading: Reading) -> None:
    checkpointing = reading.of_file("layout.gradient_checkpointing")
    if source.flag("enable_activation_offloading"):
        if not checkpointing:
            raise source.would_fail("enable_activation_offloading", "needs enable_activation_checkpointing: True")
        reading.put("layout.checkpoint_policy", "offload", source, "enable_activation_offloading")
    if (mode := source.choice("ac_mode", {"full": "full", "selective": "selective"})) and not checkpointing:
        every = source.count("ac_option", least=1) if mode == "selective" else 1
        reading.put("layout.gradient_checkpointing", True, source, "ac_mode")
        reading.put("layout.checkpoint_policy", "full" if every == 1 else "selective", source, "ac_mode")
        if every not in (1, 2):
            reading.skip(source, "ac_option", "adds")

    offload = source.flag(offload_key := source.first("fsdp_cpu_offload", "fsdp.cpu_offload"))
    reading.put("layout.sharding", "fsdp", source, "recipe")
    fsdp.take_mesh(source, reading, "data_parallel_shard_dim", "data_parallel_replicate_dim")
    if offload:
        reading.put("layout.offload", "all", source, offload_key)
    elif (reading.get("layout.gpu_count") or 1) == 1:
        reading.put("layout.sharding", "ddp", source, "recipe")
    if source.flag("fsdp_reshard_after_forward") is False and reading.get("layout.sharding") != "ddp":
        reading.skip(source, "fsdp_reshard_after_forward", "adds")
