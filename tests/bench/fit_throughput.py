"""Refits the speed model's constants on published runs, and writes them to the core's fitted.json.

python -m tests.bench.fit_throughput PATH/gpu_throughput.jsonl
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from trainplan_service.core.catalog import builtin_catalog
from trainplan_service.core.hardware import find_gpu, place
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.throughput.calibration import is_risky
from trainplan_service.core.throughput.communication import default_network_gbps
from trainplan_service.core.throughput.constants import FITTED_FILE, Constants
from trainplan_service.core.throughput.step import Speed
from trainplan_service.core.throughput.work import work_of
from trainplan_service.core.workload import resolve_job

# What one would guess before seeing the runs, and the most that is physically possible.
PRIORS = {
    "matmul_share": (0.95, 1),
    "half_speed_rows": (256, 2048),  # twice a matmul kernel's tile
    "half_speed_width": (256, 2048),
    "attention_share": (0.5, 0.75),  # FlashAttention-2 reports 50 to 73% on an A100
    "bandwidth_share": (0.75, 0.93),
    "backward_traffic": (2, 4),
    "logit_traffic": (1.5, 4),
    "kernel_seconds": (15e-6, 25e-6),  # PyTorch's eager dispatch and a CUDA launch
    "layer_seconds": (3e-4, 3e-3),
    "collective_seconds": (1e-4, 2e-3),
    "nvlink_share": (0.7, 1),
    "pcie_share": (0.4, 1),
    "network_share": (0.7, 0.9),
    "network_collective_seconds": (2e-4, 5e-3),
    "overlap_loss": (0.3, 1),
    "tensor_exposed": (0.8, 1),
}
PRIOR_WEIGHT = 0.2  # a constant that is off its prior by a factor of e costs as much as one run that is 20% off
NOISE = 0.1  # errors beyond this count less and less, as the tail is wild


class Run:
    """One published run, with all that the constants do not change worked out."""

    def __init__(self, case):
        self.source, self.measured = case["group"], case["near"]["tokens_per_second_per_gpu"]
        self.job, self.layout = Job(**case["request"]["job"]), Layout(**case["request"]["layout"])
        self.workload = resolve_job(self.job, builtin_catalog())
        self.work, self.gpu = work_of(self.workload), find_gpu(self.layout, builtin_catalog())
        self.placement = place(self.layout, self.workload)

    def log_error(self, constants):
        p, layout, length = self.placement, self.layout, self.workload.positions
        speed = Speed(self.workload, self.work, length, self.gpu, constants)
        moved = speed.transfers(p, layout.network_gbps or default_network_gbps(self.gpu, p.per_node))
        batch, steps = layout.per_device_batch_size, layout.gradient_accumulation_steps
        return np.log(
            batch * steps * p.data * length / p.gpus / speed.step(p, moved, batch, steps).total / self.measured
        )


def read_runs(path):
    return [Run(json.loads(line)) for line in Path(path).read_text().splitlines()]


def fit(runs):
    """Without pipelines across nodes: no term explains those runs, and they would bend the constants."""
    runs = [run for run in runs if not is_risky(run.placement) or run.placement.pipeline == 1]
    prior, most = np.log([PRIORS[name] for name in Constants._fields]).T

    def residuals(logs):
        constants = Constants(*np.exp(logs).tolist())
        errors = np.array([run.log_error(constants) for run in runs])
        cauchy = np.sign(errors) * NOISE * np.sqrt(np.log1p((errors / NOISE) ** 2))
        return np.concatenate([cauchy, PRIOR_WEIGHT * (logs - prior)])

    found = least_squares(residuals, prior, bounds=(-np.inf, most))
    return Constants(*(float(f"{value:.3g}") for value in np.exp(found.x)))


if __name__ == "__main__":
    FITTED_FILE.write_text(json.dumps(fit(read_runs(sys.argv[1]))._asdict(), indent=2) + "\n")
    print(FITTED_FILE.read_text())
