"""The core's entry points, by the name of their RPC. Each takes a request and a catalogue, and returns a response."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from trainplan_service.core.calculators.batch import compute_batch, solve_accumulation
from trainplan_service.core.calculators.quick import estimate_quick_batch_size
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.checking.check import check_config
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.limits import check_limits
from trainplan_service.core.memory.estimate import estimate_memory
from trainplan_service.core.planning.plan import plan_run
from trainplan_service.core.planning.sizing import size_gpus
from trainplan_service.core.schema import calculators, catalog, check, estimates, plan
from trainplan_service.core.throughput.estimate import estimate_throughput
from trainplan_service.core.workload import parameter_count

CARDS = "Memory is what PyTorch sees on an otherwise idle card, and rates are without sparsity."
PRICES = "Built-in prices are on-demand list prices on their price_date; availability is not known."


@lru_cache(maxsize=4)
def _counted_models(rows: Catalog) -> list[catalog.Model]:
    return [_counted(model, rows) for model in rows.models]


def _counted(model: catalog.Model, rows: Catalog) -> catalog.Model:
    """An operator's row that calls refuse is listed with no count."""
    try:
        architecture = rows.architecture(model.name, "name")
    except RefusalError:
        return replace(model, model_type=str((model.hf_config or {}).get("model_type", "")))
    return replace(model, model_type=architecture.model_type, parameter_count=parameter_count(architecture))


def list_gpus(_: catalog.ListGpusRequest, rows: Catalog) -> catalog.ListGpusResponse:
    return catalog.ListGpusResponse(gpus=rows.gpus, assumptions=[CARDS])


def list_models(_: catalog.ListModelsRequest, rows: Catalog) -> catalog.ListModelsResponse:
    return catalog.ListModelsResponse(models=_counted_models(rows))


def list_instances(_: catalog.ListInstancesRequest, rows: Catalog) -> catalog.ListInstancesResponse:
    return catalog.ListInstancesResponse(instances=rows.instances, assumptions=[PRICES])


def list_presets(_: catalog.ListPresetsRequest, rows: Catalog) -> catalog.ListPresetsResponse:
    return catalog.ListPresetsResponse(presets=rows.presets)


class Call(NamedTuple):
    request_type: type
    function: Callable[..., Any]
    interruptible: bool = False  # The function also takes check_interrupt.


CALLS = {
    "ComputeBatch": Call(calculators.ComputeBatchRequest, compute_batch),
    "SolveAccumulation": Call(calculators.SolveAccumulationRequest, solve_accumulation),
    "EstimateQuickBatchSize": Call(calculators.EstimateQuickBatchSizeRequest, estimate_quick_batch_size),
    "SizeGpus": Call(calculators.SizeGpusRequest, size_gpus),
    "EstimateMemory": Call(estimates.EstimateMemoryRequest, estimate_memory),
    "EstimateThroughput": Call(estimates.EstimateThroughputRequest, estimate_throughput),
    "PlanRun": Call(plan.PlanRunRequest, plan_run, interruptible=True),
    "CheckConfig": Call(check.CheckConfigRequest, check_config, interruptible=True),
    "ListGpus": Call(catalog.ListGpusRequest, list_gpus),
    "ListModels": Call(catalog.ListModelsRequest, list_models),
    "ListInstances": Call(catalog.ListInstancesRequest, list_instances),
    "ListPresets": Call(catalog.ListPresetsRequest, list_presets),
}


def answer(name: str, request: Any, rows: Catalog, check_interrupt: Callable[[], None]) -> Any:
    """`check_interrupt` stops a long search or parse by raising."""
    check_limits(request)
    call = CALLS[name]
    if call.interruptible:
        return call.function(request, rows, check_interrupt)
    return call.function(request, rows)
