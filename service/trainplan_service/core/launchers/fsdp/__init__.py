"""FSDP's settings, as transformers, accelerate and Axolotl spell them. FSDP has no file of its own."""

from trainplan_service.core.batch.releases import Release
from trainplan_service.core.schema.job import Job, Sharding

SYNC_KEY = "accelerator_config.gradient_accumulation_kwargs.sync_each_batch"
FSDP2_BY_DEFAULT = (5, 10)  # the release of transformers


def has_fsdp2(sharding: Sharding, release: Release) -> bool:
    """Whether Trainer's own keys can ask for it. Their hybrid sharding is FSDP1's."""
    return sharding != "hybrid" and release >= FSDP2_BY_DEFAULT


def loads_on_one_rank(job: Job) -> bool:
    """Whether a written file of Trainer's can keep one copy of the model in a node's memory.

    transformers 5.27 opens the checkpoint on every rank, even with cpu_ram_efficient_loading. That costs nothing only
    while the weights stay mapped in the file's dtype, which is usually bf16. accelerate then upcasts the trained ones
    on the first rank alone. It broadcasts neither quantised weights nor a reference model.
    """
    if job.method == "full":
        return job.precision in ("bf16", "bf16_mixed") and not job.reference_model
    return job.method == "lora" and job.precision == "bf16"
