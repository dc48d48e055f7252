"""A SkyPilot task."""

from typing import Any

from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.configs.writing.yaml_text import to_yaml

CLOUDS = {"aws": "aws", "gcp": "gcp", "azure": "azure", "lambda": "lambda", "runpod-secure": "runpod"}
NAMED_INSTANCES = ("aws", "gcp", "azure")  # clouds whose instance names are SkyPilot's too
# SkyPilot's names, where they are not ours in capitals.
ACCELERATORS = {
    "v100-16gb": "V100", "a100-40gb": "A100", "a100-pcie-40gb": "A100", "a100-pcie-80gb": "A100-80GB",
    "h100-pcie": "H100", "rtx-a6000": "A6000", "rtx-3090": "RTX3090", "rtx-4090": "RTX4090", "rtx-5090": "RTX5090",
}  # fmt: skip


def write(draft: Draft) -> str:
    launch, instance = draft.launch, draft.launch.instance
    gpu = launch.layout.gpu
    accelerator = ACCELERATORS.get(gpu, gpu.upper()) if gpu else f"{FILL_IN}_GPU"
    # Whole nodes are rented, even where the plan leaves some of their GPUs idle.
    resources: dict[str, Any] = {
        "accelerators": f"{accelerator}:{instance.gpus_per_node if instance else launch.gpus_per_node}"
    }
    if instance and instance.provider in CLOUDS:
        named = instance.provider in NAMED_INSTANCES
        region = f"/{instance.region}" if named and instance.region else ""
        resources |= {"infra": CLOUDS[instance.provider] + region, "instance_type": instance.name if named else None}
    run = f"{draft.command}\n"
    if launch.nodes > 1:
        run = (
            f'export NODE_RANK="$SKYPILOT_NODE_RANK"\nexport MASTER_ADDR="$(head -n 1 <<< "$SKYPILOT_NODE_IPS")"\n{run}'
        )
    task = {
        "name": "train",
        "num_nodes": launch.nodes,
        "resources": resources,
        "workdir": ".",
        "setup": f"pip install -r {FILL_IN}_REQUIREMENTS_FILE\n",
        "run": run,
    }
    beside = " and ".join(draft.files)
    header = f"# Replace each {FILL_IN} value, then run beside {beside}: sky launch {draft.spec.filename}\n"
    return header + to_yaml(task)
