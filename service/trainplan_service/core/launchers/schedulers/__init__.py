"""The files that install a trainer and start its command on a cluster. They are written and not read."""

from trainplan_service.core.configs.spec import FormatSpec

SKYPILOT = FormatSpec(name="skypilot", filename="skypilot.yaml", writer=f"{__name__}.skypilot", is_scheduler=True)
KUBERNETES = FormatSpec(
    name="kubernetes", filename="kubernetes.yaml", writer=f"{__name__}.kubernetes", is_scheduler=True
)
SLURM = FormatSpec(name="slurm", filename="train.sbatch", writer=f"{__name__}.slurm", is_scheduler=True)
REQUIREMENTS = FormatSpec(name="requirements", filename="requirements.txt", writer=f"{__name__}.requirements")
