"""Write a script for Lightning's Trainer."""

from typing import Any

from trainplan_service.core.batch.releases import NEWEST
from trainplan_service.core.configs.writing.draft import Draft
from trainplan_service.core.launchers.deepspeed import ZERO_STAGES
from trainplan_service.core.launchers.fsdp import write as write_fsdp
from trainplan_service.core.launchers.torchrun import torchrun_flags
from trainplan_service.core.schema.job import Job
from trainplan_service.core.trainers.optimizer_classes import OPTIMIZER_CLASSES
from trainplan_service.core.trainers.registry import find_trainer
from trainplan_service.core.trainers.transformers import script

NO_LIMIT = -1
PRECISIONS = {"bf16_mixed": "bf16-mixed", "bf16": "bf16-mixed", "fp16_mixed": "16-mixed", "fp32": "32-true"}


def command(draft: Draft) -> str:
    return f"torchrun {torchrun_flags(draft.launch)} {draft.spec.filename}"


def write(draft: Draft) -> str:
    launch, layout, run, job = draft.launch, draft.launch.layout, draft.launch.run, draft.job
    draft.refuse_parallelism()
    draft.refuse_if_set("run.max_steps_per_epoch")
    keys: dict[str, Any] = {
        "accelerator": "gpu",
        "devices": launch.gpus_per_node,
        "num_nodes": launch.nodes,
        "accumulate_grad_batches": layout.gradient_accumulation_steps,
        **_length(draft),
    }
    warmup = draft.warmup_steps
    constants = f"loader_args = {{'batch_size': {layout.per_device_batch_size}, 'drop_last': {run.drop_last}}}\n"
    constants += f"warmup_ratio = {run.warmup_ratio!r}" if warmup is None else f"warmup_steps = {warmup}"
    if job is None:
        note = "  # for your scheduler: Lightning has no warmup of its own"
        return f"import lightning\n\n{constants}{note}\ntrainer = {script.call('lightning.Trainer', keys)}\n"

    is_pure_bf16 = job.precision == "bf16" and not job.autocast
    keys["precision"] = "bf16-true" if is_pure_bf16 else PRECISIONS[str(job.precision)]
    optimizer, options = OPTIMIZER_CLASSES[job.optimizer]
    if layout.sharding in ZERO_STAGES and layout.offload != "none":
        draft.refuse_unless("job.optimizer", "adamw_fused", "adamw_foreach")
        optimizer, options = "deepspeed.ops.adam.DeepSpeedCPUAdam", {}
    arguments = "".join(f", {key}={value!r}" for key, value in options.items())
    modules = sorted({"lightning", "torch", optimizer.rpartition(".")[0].removesuffix(".optim")})
    imports = "".join(f"import {module}\n" for module in modules)
    held_out = '.train_test_split(validation_fraction, seed=0)["train"]' if run.validation_fraction else ""
    return f"""\
{draft.header("The learning rate is only a common choice.")}{imports}{script.imports(job)}
{script.data_constants(draft, job)}{constants}


{script.load_model(draft, job, NEWEST)}

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = load_model().train()
{_preparation(draft, job)}
    def training_step(self, batch):
        return self.model(**batch).loss

    def configure_optimizers(self):
        trained = [each for each in self.parameters() if each.requires_grad]
        optimizer = {optimizer}(trained, lr={2e-5 if job.method == "full" else 2e-4}{arguments})
        warmup = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / max(warmup_steps, 1)))
        return {{"optimizer": optimizer, "lr_scheduler": {{"scheduler": warmup, "interval": "step"}}}}


if __name__ == "__main__":
    from datasets import load_from_disk

    module = Module()
    data = load_from_disk(data_path){held_out}.with_format("torch")
    strategy = {_strategy(draft)}
    trainer = {script.call("lightning.Trainer", keys, script.INDENT, code={"strategy": "strategy"})}
    trainer.fit(module, torch.utils.data.DataLoader(data, shuffle=True, **loader_args))
"""


def _length(draft: Draft) -> dict[str, int]:
    """Lightning takes whole epochs, and max_steps only caps them."""
    run, schedule = draft.launch.run, draft.launch.schedule
    if (run.epochs or 1) % 1 != 0 and not run.max_steps:
        if not schedule:
            raise draft.cannot_express("run.epochs", "Lightning takes whole epochs")
        return {"max_epochs": NO_LIMIT, "max_steps": schedule.total_steps}
    if not run.max_steps:
        return {"max_epochs": int(run.epochs or 1)}
    if run.epochs and find_trainer(run.trainer).rule.max_steps_only_caps:
        return {"max_epochs": int(run.epochs), "max_steps": run.max_steps}
    return {"max_epochs": NO_LIMIT, "max_steps": run.max_steps}


def _preparation(draft: Draft, job: Job) -> str:
    layout, lines = draft.launch.layout, []
    draft.refuse_unless("job.kernels", "stock", "compiled")
    draft.refuse_unless("job.loss", "standard")
    draft.refuse_if_set("layout.per_device_eval_batch_size")
    if layout.gradient_checkpointing:
        draft.refuse_unless("layout.checkpoint_policy", "full", "selective")
        if layout.checkpoint_policy == "selective":
            draft.substitute("layout.checkpoint_policy", "full")
        lines.append('self.model.gradient_checkpointing_enable({"use_reentrant": False})')
    if job.kernels == "compiled":
        lines.append("self.model.compile()")
    return "".join(f"        {line}\n" for line in lines)


def _strategy(draft: Draft) -> str:
    layout = draft.launch.layout
    if layout.sharding == "ddp":
        draft.refuse_unless("layout.offload", "none")
        return '"ddp"' if layout.gpu_count > 1 else '"auto"'
    if layout.sharding in ZERO_STAGES:
        keys: dict[str, Any] = {
            "stage": ZERO_STAGES[layout.sharding],
            "offload_optimizer": layout.offload != "none",
            "offload_parameters": layout.offload == "all",
        }
        return script.call("lightning.pytorch.strategies.DeepSpeedStrategy", keys, script.INDENT)
    keys = {"sharding_strategy": "FULL_SHARD", "cpu_offload": write_fsdp.offloads(draft), "use_orig_params": True}
    if layout.sharding == "hybrid":
        shards, replicas = write_fsdp.mesh_sizes(draft)
        keys |= {"sharding_strategy": "HYBRID_SHARD", "device_mesh": (replicas, shards)}
    layers = "{type(each) for each in module.modules() if type(each).__name__ in module.model._no_split_modules}"
    code = {"auto_wrap_policy": layers}
    return script.call("lightning.pytorch.strategies.FSDPStrategy", keys, script.INDENT, code)
