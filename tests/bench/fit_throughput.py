"""`make fit`: refits the speed model's constants on the published runs of gpu_throughput.jsonl.

It writes the core's fitted.json. It also fits once without each source, for the figures of docs/accuracy.md.
"""

import json

import numpy as np
from scipy.optimize import least_squares

from tests.bench.accuracy import LEFT_OUT_FILE, SpeedRun
from tests.cases import REFERENCE, read_cases
from trainplan_service.core.throughput.constants import FITTED, FITTED_FILE, Constants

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


def is_pipeline_across_nodes(run):
    """No term explains those runs, and they would bend the constants."""
    warnings = [each.code for each in run.estimate(FITTED).warnings]
    return run.request.layout.pipeline_parallel_size > 1 and "speed_unreliable" in warnings


def fit(runs):
    """The constants by name, to three digits."""
    prior, most = np.log(list(PRIORS.values())).T

    def residuals(logs):
        constants = Constants(**dict(zip(PRIORS, np.exp(logs).tolist(), strict=True)))
        errors = np.log([run.estimate(constants).tokens_per_second_per_gpu / run.measured for run in runs])
        cauchy = np.sign(errors) * NOISE * np.sqrt(np.log1p((errors / NOISE) ** 2))
        return np.concatenate([cauchy, PRIOR_WEIGHT * (logs - prior)])

    found = least_squares(residuals, prior, bounds=(-np.inf, most))
    return {name: float(f"{value:.3g}") for name, value in zip(PRIORS, np.exp(found.x), strict=True)}


def write(path, value):
    path.write_text(json.dumps(value, indent=2) + "\n")
    print(f"Wrote {path}", flush=True)


def main():
    runs = [SpeedRun(case) for case in read_cases(REFERENCE / "gpu_throughput.jsonl")]
    sources = sorted({run.source for run in runs})
    runs = [run for run in runs if not is_pipeline_across_nodes(run)]
    write(FITTED_FILE, fit(runs))
    write(LEFT_OUT_FILE, {source: fit([run for run in runs if run.source != source]) for source in sources})


if __name__ == "__main__":
    main()
