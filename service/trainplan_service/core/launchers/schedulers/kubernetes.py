"""A Kubernetes Job with one pod for each node."""

from typing import Any

from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.configs.writing.yaml_text import to_yaml

NAME = "train"
NAMED_INSTANCES = ("aws", "gcp", "azure")  # clouds that label each node with its instance type


def write(draft: Draft) -> str:
    launch, instance, gpu = draft.launch, draft.launch.instance, draft.launch.layout.gpu
    vendor = "amd.com" if gpu and gpu.lower().startswith("mi") else "nvidia.com"
    if instance and instance.provider in NAMED_INSTANCES:
        selector = {"node.kubernetes.io/instance-type": instance.name}
    else:
        selector = {f"{vendor}/gpu.product": f"{FILL_IN}_LABEL_OF_{gpu or 'YOUR_GPU'}"}
    script = f"{draft.command}\n"
    if launch.nodes > 1:
        script = f'export NODE_RANK="$JOB_COMPLETION_INDEX" MASTER_ADDR={NAME}-0.{NAME}\n{script}'
    container = {
        "name": NAME,
        "image": f"{FILL_IN}_IMAGE",
        "command": ["bash", "-c", script],
        "resources": {"limits": {f"{vendor}/gpu": launch.gpus_per_node}},
        "volumeMounts": [{"name": "shared-memory", "mountPath": "/dev/shm"}],  # NCCL needs more than the default.
    }
    pod = {
        "restartPolicy": "Never",
        "subdomain": NAME if launch.nodes > 1 else None,
        "nodeSelector": selector,
        "containers": [container],
        "volumes": [{"name": "shared-memory", "emptyDir": {"medium": "Memory"}}],
    }
    spec = {"completionMode": "Indexed", "completions": launch.nodes, "parallelism": launch.nodes, "backoffLimit": 0}
    documents: list[dict[str, Any]] = [
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": NAME},
            "spec": spec | {"template": {"spec": pod}},
        }
    ]
    if launch.nodes > 1:  # A headless Service gives each pod a name that the others can look up.
        service = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"job-name": NAME}}
        documents.append({"apiVersion": "v1", "kind": "Service", "metadata": {"name": NAME}, "spec": service})
    return (
        f"# Replace each {FILL_IN} value, then run: kubectl apply -f {draft.spec.filename}\n"
        f"# The image's working directory must hold {' and '.join(draft.files)}.\n"
    ) + "---\n".join(map(to_yaml, documents))
