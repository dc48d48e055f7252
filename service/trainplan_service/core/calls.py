"""The core's entry points, by the name of their RPC. Each takes a request and a catalogue, and returns a response."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from trainplan_service.core.calculators.batch import compute_batch, solve_accumulation
from trainplan_service.core.calculators.quick import estimate_quick_batch_size
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.checking.check import check_config
from trainplan_service.core.limits import check_limits
from trainplan_service.core.memory.estimate import estimate_memory
from trainplan_service.core.planning.plan import plan_run
from trainplan_service.core.planning.sizing import size_gpus
from trainplan_service.core.schema import calculators, catalog, check, estimates, plan
from trainplan_service.core.schema.job import Job
from trainplan_service.core.throughput.estimate import estimate_throughput
from trainplan_service.core.workload import resolve_job

CARDS = "Memory is what PyTorch sees on an otherwise idle card, and rates are without sparsity."
PRICES = "Built-in prices are on-demand list prices on their price_date; availability is not known."


@lru_cache(maxsize=4)
def _counted_models(rows: Catalog) -> list[catalog.Model]:
    workloads = (resolve_job(Job(model=model.name, sequence_length=1), rows) for model in rows.models)
    return [
        replace(model, model_type=each.architecture.model_type, parameter_count=each.totals.parameters)
        for model, each in zip(rows.models, workloads, strict=True)
    ]


CALLS: dict[str, tuple[type, Callable[[Any, Catalog], Any]]] = {
    "ComputeBatch": (calculators.ComputeBatchRequest, compute_batch),
    "SolveAccumulation": (calculators.SolveAccumulationRequest, solve_accumulation),
    "EstimateQuickBatchSize": (calculators.EstimateQuickBatchSizeRequest, estimate_quick_batch_size),
    "SizeGpus": (calculators.SizeGpusRequest, size_gpus),
    "EstimateMemory": (estimates.EstimateMemoryRequest, estimate_memory),
    "EstimateThroughput": (estimates.EstimateThroughputRequest, estimate_throughput),
    "PlanRun": (plan.PlanRunRequest, plan_run),
    "CheckConfig": (check.CheckConfigRequest, check_config),
    "ListGpus": (catalog.ListGpusRequest, lambda _, rows: catalog.ListGpusResponse(rows.gpus, assumptions=[CARDS])),
    "ListModels": (catalog.ListModelsRequest, lambda _, rows: catalog.ListModelsResponse(_counted_models(rows))),
    "ListInstances": (
        catalog.ListInstancesRequest,
        lambda _, rows: catalog.ListInstancesResponse(rows.instances, assumptions=[PRICES]),
    ),
    "ListPresets": (catalog.ListPresetsRequest, lambda _, rows: catalog.ListPresetsResponse(rows.presets)),
}


def answer(name: str, request: Any, rows: Catalog, check_interrupt: Callable[[], None]) -> Any:
    """`check_interrupt` stops a long search by raising."""
    check_limits(request)
    return plan_run(request, rows, check_interrupt) if name == "PlanRun" else CALLS[name][1](request, rows)
