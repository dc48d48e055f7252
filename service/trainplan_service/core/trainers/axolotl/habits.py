"""What Axolotl casts, masks, loads and saves. These rules serve both a file that is read and the one that is written.

The casts and the loading are in Axolotl's loaders/model.py, and the saving is in its train.py.
"""

from trainplan_service.core.batch.releases import Release
from trainplan_service.core.configs.habits import Circumstances, Habits
from trainplan_service.core.hardware import DEEPSPEED, FSDP
from trainplan_service.core.models.config import Architecture
from trainplan_service.core.schema.job import EngineSettings, Job, Loading, Saving, Sharding, WeightKind
from trainplan_service.core.trainers.axolotl import releases
from trainplan_service.core.workload import SIXTEEN_BIT_WEIGHTS

LARGEST_VARLEN_HEAD = 256


def unsharded_fp32_weights(job: Job, sharding: Sharding) -> tuple[WeightKind, ...]:
    """Axolotl upcasts the embeddings, head and norms, and casts them back for adapters and for flash attention.

    PEFT's k-bit preparation upcasts all the rest too, and nothing casts that back until DeepSpeed starts.
    """
    if job.method == "qlora":
        return () if job.quantize_experts or sharding == "zero3" else ("others",)
    if job.method == "full" and sharding == "ddp" and job.attention != "flash_attention":
        return ("embeddings", "norms")
    return ()


def packs_without_mask(job: Job, architecture: Architecture, release: Release) -> bool:
    """Under SDPA, packed rows go to PyTorch's varlen kernel if it can serve the model (loaders/patch_manager.py)."""
    if job.attention != "sdpa":
        return job.attention == "flash_attention"
    shape = architecture.shape
    has_latent_attention = architecture.model_type.startswith("deepseek")  # Its values are narrower than its keys.
    suits_kernel = shape.head_dim <= LARGEST_VARLEN_HEAD and not shape.sliding_window and not has_latent_attention
    return suits_kernel and job.precision != "fp32" and release >= releases.PACKS_SDPA_WITHOUT_MASK


def fsdp_loads_on_one_rank(
    job: Job, release: Release, *, hybrid: bool, tensor_parallel: bool, context_parallel: bool
) -> bool:
    """Whether Axolotl can honour cpu_ram_efficient_loading. It stages only 4-bit weights, and only on a plain mesh."""
    if job.method == "qlora":
        can_stage = job.quantization != "int8" and release >= releases.STAGES_QLORA_ON_HOST
        return can_stage and not (hybrid or tensor_parallel or context_parallel)
    return not tensor_parallel


def written_habits(given: Circumstances) -> Habits:
    job = given.job
    # The collator pads to a multiple of 64 tokens, so even one row by itself has a mask.
    has_no_mask = given.packed and packs_without_mask(job, given.architecture, given.release)
    of_job: dict[str, object] = {"padding_mask": not has_no_mask}
    if job.precision in SIXTEEN_BIT_WEIGHTS and given.sharding not in FSDP:
        of_job["fp32_weights"] = unsharded_fp32_weights(job, given.sharding)
    elif job.precision in SIXTEEN_BIT_WEIGHTS and job.method == "full":
        of_job["autocast"] = False  # Its FSDP2 computes in the weights' own dtype.
    if job.method == "full" and given.sharding in DEEPSPEED:
        # The model is loaded in 16 bits, and DeepSpeed makes the fp32 copy.
        of_job["precision"] = str(job.precision).removesuffix("_mixed")
    if job.loss == "fused_linear" and job.stage == "sft":
        of_job["evaluation_loss"] = "standard"
    of_layout: dict[str, object] = {"loading": _written_loading(given), "saving": _written_saving(given)}
    if given.sharding in FSDP:
        of_layout["engine"] = EngineSettings(fsdp_version=2)
    return Habits(job=of_job, layout=of_layout)


def _written_loading(given: Circumstances) -> Loading:
    if given.sharding in FSDP:
        on_one_rank = fsdp_loads_on_one_rank(
            given.job,
            given.release,
            hybrid=given.sharding == "hybrid",
            tensor_parallel=given.tensor_parallel,
            context_parallel=given.context_parallel,
        )
        return "host_once" if on_one_rank else "each_gpu"
    if given.sharding == "zero3":
        return "each_gpu" if given.job.method == "qlora" else "host_once"
    return "sharded"


def _written_saving(given: Circumstances) -> Saving:
    if given.job.method == "full":
        return "weights_on_host"
    return "all_on_host" if given.sharding in FSDP else "sharded"
