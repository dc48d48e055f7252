"""EstimateMemory."""

from trainplan_service.core.cards import find_gpu, layout_warnings, usable_bytes
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.hardware import place
from trainplan_service.core.memory.assumptions import memory_assumptions
from trainplan_service.core.memory.breakdown import Peak, explain_memory
from trainplan_service.core.memory.footprint import footprint
from trainplan_service.core.memory.remedies import find_remedies
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.schema.estimates import EstimateMemoryRequest, EstimateMemoryResponse
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.workload import Workload, resolve_job


def estimate_memory(request: EstimateMemoryRequest, catalog: Catalog) -> EstimateMemoryResponse:
    workload = resolve_job(request.job, catalog)
    answer = memory_of(workload, request.layout, find_gpu(request.layout, catalog), request.explain)
    if answer.usable_bytes is not None and answer.verdict != "fits":
        answer.remedies = find_remedies(workload, request.layout, answer.usable_bytes, answer.required_bytes, catalog)
    return answer


def memory_of(workload: Workload, layout: Layout, gpu: Gpu | None, explain: bool = False) -> EstimateMemoryResponse:
    placement = place(layout, workload)
    batch, eval_batch = layout.per_device_batch_size, layout.per_device_eval_batch_size
    memory = footprint(workload, placement, layout.gradient_accumulation_steps, eval_batch)
    line = memory.fullest_line(batch)
    examples = eval_batch if eval_batch and line.moment.phase == "evaluation" else batch
    peak = Peak(line, rows=examples * workload.rows, context_parallel_size=placement.context)
    peak_bytes = memory.peak(batch)
    answer = EstimateMemoryResponse(
        parameter_count=workload.totals.parameters,
        trainable_parameter_count=workload.totals.trained,
        weights_bytes=line.moment.states.weights,
        gradients_bytes=line.moment.states.gradients,
        optimizer_bytes=line.moment.states.optimizer.state,
        peak_allocated_bytes=peak_bytes,
        peak_phase=line.moment.phase,
        breakdown=peak.breakdown(),
        required_bytes=memory.required(peak_bytes),
        host_memory_bytes=memory.host(batch),
        assumptions=memory_assumptions(workload, placement, evaluates=bool(eval_batch)),
        warnings=layout_warnings(layout, workload, gpu),
    )
    if gpu:
        usable = usable_bytes(layout, gpu)
        answer.usable_bytes = usable
        answer.verdict = memory.verdict(peak_bytes, usable)
        answer.max_per_device_batch_size = memory.largest_batch(usable)
    if explain:
        answer.explanation = explain_memory(answer, memory, peak)
    return answer
