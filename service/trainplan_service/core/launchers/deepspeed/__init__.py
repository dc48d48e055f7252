"""DeepSpeed's JSON. It names no model, length or data; "auto" leaves a value to the trainer or the caller."""

from trainplan_service.core.configs.spec import FormatSpec

ZERO_STAGES = {"zero1": 1, "zero2": 2, "zero3": 3}
FORMAT = FormatSpec(
    name="deepspeed",
    filename="deepspeed.json",
    writer=f"{__name__}.write",
    reader=f"{__name__}.read",
    shardings=("ddp", "zero1", "zero2", "zero3"),
)
