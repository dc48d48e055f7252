"""A SkyPilot task."""

from typing import Any

from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.configs.writing.yaml_text import to_yaml
from trainplan_service.core.exact import ceil_div
from trainplan_service.core.launchers.schedulers import network
from trainplan_service.core.launchers.schedulers.requirements import PYTHON, install_commands
from trainplan_service.core.schema.catalog import Instance

CLOUDS = {"aws": "aws", "gcp": "gcp", "azure": "azure", "lambda": "lambda", "runpod-secure": "runpod"}
NAMED_INSTANCES = ("aws", "gcp", "azure")  # clouds whose instance names are SkyPilot's too
# SkyPilot's names, where they are not ours in capitals.
ACCELERATORS = {
    "v100-16gb": "V100", "a100-40gb": "A100", "a100-pcie-40gb": "A100", "a100-pcie-80gb": "A100-80GB",
    "h100-pcie": "H100", "rtx-a6000": "A6000", "rtx-3090": "RTX3090", "rtx-4090": "RTX4090", "rtx-5090": "RTX5090",
}  # fmt: skip
# On RunPod, the plain names are those of the PCIe cards.
RUNPOD_ACCELERATORS = {"h100": "H100-SXM", "h200": "H200-SXM", "a100-80gb": "A100-80GB-SXM"}
# On Lambda, two kinds of card share an accelerator's name, and the end of the instance type tells them apart.
LAMBDA_TYPES = {"h100": "h100_sxm5", "h100-pcie": "h100_pcie"}
ONE_GPU_LAMBDA_TYPES = {"a100-40gb": "a100_sxm4", "a100-pcie-40gb": "a100"}
# With a public address, SkyPilot attaches only one of an instance's EFA interfaces. A task cannot set these.
EVERY_EFA_INTERFACE = "--config aws.use_internal_ips=true --config aws.use_ssm=true"

DEFAULT_DISK_GB = 256  # SkyPilot's
SYSTEM_GB = 100  # for the image, the packages and the data
BYTES_DOWNLOADED = 4  # for each parameter, at most
BYTES_SAVED = 2 * 16 + 4  # for each trained parameter: a checkpoint, the next one as it is written, and the model


def write(draft: Draft) -> str:
    launch = draft.launch
    resources = _resources(launch)
    flags = ""
    if launch.nodes > 1 and network.skypilot_has_best_tier(launch.instance):
        resources["network_tier"] = "best"
        flags = f"{EVERY_EFA_INTERFACE} " if network.efa_interfaces(launch.instance) else ""
    elif launch.nodes > 1:
        network.warn_of_plain_network(draft)
    activate = 'export PATH="$HOME/train-env/bin:$PATH"'
    # SkyPilot's own Python is 3.10, which is too old for transformers.
    setup = [f"test -d ~/train-env || uv venv --seed --python {PYTHON} ~/train-env", activate, *install_commands(draft)]
    run = [activate]
    if launch.nodes > 1:
        run += ['export NODE_RANK="$SKYPILOT_NODE_RANK"', 'export MASTER_ADDR="$(head -n 1 <<< "$SKYPILOT_NODE_IPS")"']
    # A bucket takes only whole files, so the run saves to its disk first.
    run.append(f"{draft.command} && if [ -d output ]; then cp -r output /saved/; fi")
    task = {
        "name": "train",
        "num_nodes": launch.nodes,
        "resources": resources,
        "workdir": ".",
        "file_mounts": {"/saved": {"name": f"{FILL_IN}_BUCKET", "mode": "MOUNT"}},
        "setup": "".join(f"{line}\n" for line in setup),
        "run": "".join(f"{line}\n" for line in run),
    }
    return (
        f"# Replace each {FILL_IN} value, then run beside {draft.listed_files} and the data: "
        f"sky launch {flags}{draft.spec.filename}\n"
        "# For a gated model, add: --secret HF_TOKEN\n"
    ) + to_yaml(task)


def _resources(launch: Launch) -> dict[str, Any]:
    gpu, instance = launch.layout.gpu, launch.instance
    names = ACCELERATORS | RUNPOD_ACCELERATORS if instance and instance.provider == "runpod-secure" else ACCELERATORS
    accelerator = names.get(gpu, gpu.upper()) if gpu else f"{FILL_IN}_GPU"
    # Whole nodes are rented, even where the plan leaves some of their GPUs idle.
    resources: dict[str, Any] = {
        "accelerators": f"{accelerator}:{instance.gpus_per_node if instance else launch.gpus_per_node}"
    }
    if instance and instance.provider in CLOUDS:
        region = f"/{instance.region}" if instance.provider in NAMED_INSTANCES and instance.region else ""
        resources |= {"infra": CLOUDS[instance.provider] + region, "instance_type": _instance_type(instance, gpu)}
    if launch.workload:
        totals = launch.workload.totals
        disk = SYSTEM_GB + ceil_div(BYTES_DOWNLOADED * totals.parameters + BYTES_SAVED * totals.trained, 10**9)
        resources["disk_size"] = disk if disk > DEFAULT_DISK_GB else None
    return resources


def _instance_type(instance: Instance, gpu: str | None) -> str | None:
    if instance.provider in NAMED_INSTANCES:
        return instance.name
    types = LAMBDA_TYPES | ONE_GPU_LAMBDA_TYPES if instance.gpus_per_node == 1 else LAMBDA_TYPES
    if instance.provider == "lambda" and gpu in types:
        return f"gpu_{instance.gpus_per_node}x_{types[gpu]}"
    return None
