"""A Slurm batch script."""

import math
import re
import shlex

from trainplan_service.core.configs.writing.draft import FILL_IN, Draft


def write(draft: Draft) -> str:
    launch = draft.launch
    # A directive has no quoting that is safe for any text, so only these characters go into one.
    gpu = re.sub(r"[^A-Za-z0-9_.-]", "_", launch.layout.gpu or f"{FILL_IN}_GPU")
    options = {
        "job-name": "train",
        "nodes": launch.nodes,
        "ntasks-per-node": 1,
        "gpus-per-node": f"{gpu}:{launch.gpus_per_node}",
        "mem": 0,  # Slurm reads 0 as all of the node's memory.
    }
    if launch.hours_high:
        hours, minutes = divmod(math.ceil(launch.hours_high * 60), 60)
        options["time"] = f"{hours}:{minutes:02}:00"
    directives = "".join(f"#SBATCH --{name}={value}\n" for name, value in options.items())
    first_node, command = "", draft.command
    if launch.nodes > 1:
        first_node = 'MASTER_ADDR="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)"\nexport MASTER_ADDR\n'
        command = f'export NODE_RANK="$SLURM_NODEID"; {command}'
    beside = " and ".join(draft.files)
    return f"""\
#!/bin/bash
{directives}#SBATCH --exclusive
# Change the GPU's type to your cluster's name for it, then run beside {beside}: sbatch {draft.spec.filename}
set -euo pipefail

{first_node}srun bash -c {shlex.quote(command)}
"""
