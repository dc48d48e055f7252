"""The YAML of `accelerate launch`: processes, mixed precision and sharding. The batch is the trainer's."""

from trainplan_service.core.configs.spec import FormatSpec

FORMAT = FormatSpec(
    name="accelerate",
    filename="accelerate.yaml",
    writer=f"{__name__}.write",
    reader=f"{__name__}.read",
    names_deepspeed_file=True,
)
