"""LLaMA-Factory's habits under the keys of a file, once its run is resolved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from trainplan_service.core.configs.keys import SAVED_IN_FP32
from trainplan_service.core.configs.reading.habits import Resolved
from trainplan_service.core.configs.reading.options import Setting, usual
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.hardware import DEEPSPEED, FSDP
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.trainers.llama_factory.habits import casts_frozen_weights, loading_with_device_map
from trainplan_service.core.trainers.llama_factory.keys import FSDP_VARIABLES, LIGER_MODEL_TYPES
from trainplan_service.core.trainers.transformers.read_habits import TrainerHabits
from trainplan_service.core.workload import SIXTEEN_BIT_WEIGHTS


@dataclass
class LlamaFactoryHabits(TrainerHabits):
    """Each Setting is that of the key of the same name. Its value is None if the file leaves it out."""

    pretrains: bool
    enable_liger_kernel: Setting
    upcast_layernorm: Setting
    neat_packing: Setting
    predict_with_generate: Setting
    low_cpu_mem_usage: Setting
    train_from_scratch: Setting

    def by_field(self) -> dict[str, Callable[[Resolved], Setting | None]]:
        return {"job.kernels": self.kernels, **super().by_field()}

    def kernels(self, resolved: Resolved) -> Setting | None:
        return self.enable_liger_kernel.gives("stock") if self._passes_over_liger(resolved) else None

    def loss(self, resolved: Resolved) -> Setting | None:
        return self.enable_liger_kernel.gives("standard") if self._passes_over_liger(resolved) else None

    def _passes_over_liger(self, resolved: Resolved) -> bool:
        """For a model outside its list, it logs a warning and trains without Liger."""
        if not self.enable_liger_kernel.value or resolved.options.trainer_applies_liger.value:
            return False
        return resolved.architecture.model_type not in LIGER_MODEL_TYPES

    def fp32_weights(self, resolved: Resolved) -> Setting | None:
        """DeepSpeed casts the norms back."""
        stays_upcast = resolved.job.precision in SIXTEEN_BIT_WEIGHTS and resolved.layout.sharding not in DEEPSPEED
        return self.upcast_layernorm.gives(("norms",)) if self.upcast_layernorm.value and stays_upcast else None

    def padding_mask(self, resolved: Resolved) -> Setting | None:
        """The collator pads to a multiple of 8 tokens. Only pre-training fills its rows, and does not pad so."""
        if self.pretrains:
            return super().padding_mask(resolved)
        if self.neat_packing.value and resolved.job.attention == "flash_attention":
            return self.neat_packing.gives(False)
        return usual(True)

    def evaluation_loss(self, resolved: Resolved) -> Setting | None:
        """Liger's model skips the logits only in training, in every transformers that LLaMA-Factory takes."""
        return usual("standard") if resolved.job.loss == "fused_linear" else None

    def loading(self, resolved: Resolved) -> Setting | None:
        job, sharding = resolved.job, resolved.layout.sharding
        if sharding == "zero3":
            return super().loading(resolved)
        if job.method != "qlora":
            if self.train_from_scratch.value:
                return self.train_from_scratch.gives("host_each_rank")
            if self.low_cpu_mem_usage.value is False:
                return self.low_cpu_mem_usage.gives("host_each_rank")
            if _launcher_sets_fsdp_variables(resolved):
                # The other ranks fill a whole model with zeros (transformers 5.6, modeling_utils.py).
                return resolved.options.loads_on_one_rank.gives("host_each_rank")
        return usual(loading_with_device_map(job, sharding))

    def rules_out(self, changes: Mapping[str, Any], job: Job, layout: Layout) -> bool:
        """Under FSDP, the best that it can do is to load on the host of every rank, which a warning explains."""
        return "job.evaluation_loss" in changes or ("layout.loading" in changes and layout.sharding in FSDP)

    def review(self, resolved: Resolved) -> None:
        super().review(resolved)
        self._refuse_what_fails(resolved)
        job, layout, reading = resolved.job, resolved.layout, resolved.reading
        if self.neat_packing.value and job.attention == "flash_attention" and layout.per_device_batch_size > 1:
            message = "LLaMA-Factory 0.9.5 takes neat_packing under FlashAttention only with a micro batch of 1."
            reading.warn("older_keys", f"{message} It was read as earlier releases do.")
        if layout.sharding in FSDP and layout.loading == "each_gpu" and job.method != "qlora":
            variables = " and ".join(FSDP_VARIABLES)
            message = f"Each GPU loads the whole model, unless {variables} are set or low_cpu_mem_usage is false."
            reading.warn("loads_on_each_gpu", message)
            if resolved.options.loads_on_one_rank.value:  # The file was made for them, so they may well be set.
                reading.report_unmodeled(resolved.options.loads_on_one_rank.key, "saves")
        if job.precision == "fp16" and job.method == "lora" and resolved.architecture.model_type in SAVED_IN_FP32:
            reading.report_unmodeled("fp16", "adds")  # The frozen weights keep their checkpoint's dtype.
        elif casts_frozen_weights(job.method, job.precision, layout.sharding) and not layout.gradient_checkpointing:
            reading.report_unmodeled("fp16", "adds")

    def _refuse_what_fails(self, resolved: Resolved) -> None:
        """See hparams/parser.py and model/model_utils/quantization.py."""
        job, layout = resolved.job, resolved.layout
        if self.predict_with_generate.value and layout.sharding == "zero3":
            raise RefusalError("TRAINER_WOULD_FAIL", self.predict_with_generate.key, "cannot go with ZeRO-3")
        if job.quantization == "int8" and (layout.sharding == "zero3" or _launcher_sets_fsdp_variables(resolved)):
            raise RefusalError("TRAINER_WOULD_FAIL", "quantization_bit", "is 8, but only 4-bit weights can be sharded")


def _launcher_sets_fsdp_variables(resolved: Resolved) -> bool:
    """`accelerate launch` sets both. Trainer's own fsdp_config sets only the second."""
    on_one_rank = resolved.options.loads_on_one_rank
    return resolved.layout.sharding in FSDP and on_one_rank.value and on_one_rank.key.startswith("accelerate:")
