"""EstimateMemory."""

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.explain import gib, row
from trainplan_service.core.hardware import find_gpu, layout_warnings, place, usable_bytes
from trainplan_service.core.memory.assumptions import memory_assumptions
from trainplan_service.core.memory.footprint import Footprint, footprint
from trainplan_service.core.memory.remedies import find_remedies
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.schema.common import ExplanationRow
from trainplan_service.core.schema.estimates import EstimateMemoryRequest, EstimateMemoryResponse, MemoryItem
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.workload import Workload, resolve_job

PARTS = {
    "weights": "parameters x bytes each, over the GPUs that split them",
    "reference_model": "DPO's frozen copy of the weights",
    "gradients": "of the trained parameters, as far as backward has come",
    "optimizer_state": "trained parameters x bytes of state each",
    "activations": "tokens x bytes that the layers keep for backward",
    "checkpoints": "tokens x layers x one input each",
    "attention_scores": "rows x heads x length x length, and masks",
    "logits": "tokens x vocabulary x bytes that the loss holds",
    "weight_temporaries": "cast or dequantised weights, and gradients in the making",
    "optimizer_temporaries": "what the optimizer makes while it steps",
    "communication_buffers": "gradient buckets and gathered layers",
}


def estimate_memory(request: EstimateMemoryRequest, catalog: Catalog) -> EstimateMemoryResponse:
    workload = resolve_job(request.job, catalog)
    answer = memory_of(workload, request.layout, find_gpu(request.layout, catalog), request.explain)
    if answer.usable_bytes is not None and answer.verdict != "fits":
        answer.remedies = find_remedies(workload, request.layout, answer.usable_bytes, answer.required_bytes, catalog)
    return answer


def memory_of(workload: Workload, layout: Layout, gpu: Gpu | None, explain: bool = False) -> EstimateMemoryResponse:
    placement, batch = place(layout, workload), layout.per_device_batch_size
    memory = footprint(workload, placement, layout.gradient_accumulation_steps, layout.per_device_eval_batch_size)
    moment, parts = memory.at_peak(batch)
    peak = memory.peak(batch)
    answer = EstimateMemoryResponse(
        parameter_count=workload.totals.parameters,
        trainable_parameter_count=workload.totals.trained,
        weights_bytes=moment.states.weights,
        gradients_bytes=moment.states.gradients,
        optimizer_bytes=moment.states.optimizer,
        peak_allocated_bytes=peak,
        peak_phase=moment.phase,
        breakdown=[MemoryItem(name, size) for name, size in parts.items() if size],
        required_bytes=memory.required(peak),
        host_memory_bytes=memory.host(batch),
        assumptions=memory_assumptions(workload, placement, bool(layout.per_device_eval_batch_size)),
        warnings=layout_warnings(layout, workload, gpu),
    )
    if gpu:
        answer.usable_bytes = usable = usable_bytes(layout, gpu)
        answer.verdict, answer.max_per_device_batch_size = memory.verdict(peak, usable), memory.largest_batch(usable)
    if explain:
        answer.explanation = _explain(answer, memory)
    return answer


def _explain(answer: EstimateMemoryResponse, memory: Footprint) -> list[ExplanationRow]:
    peak = answer.peak_allocated_bytes
    rows = [
        row("parameters", "the model's, and any adapters'", answer.parameter_count),
        *(row(item.name.replace("_", " "), PARTS[item.name], gib(item.bytes)) for item in answer.breakdown),
        row("peak allocated", f"their sum, at the fullest moment of the {answer.peak_phase} phase", gib(peak)),
        row("outside PyTorch's count", "CUDA context, NCCL's buffers and paged state", gib(memory.outside)),
        row(
            "fragmentation",
            f"(peak - {gib(memory.resident)} that stays allocated) / 4",
            gib(memory.fragmentation(peak)),
        ),
        row("required", "peak + outside + fragmentation", gib(answer.required_bytes)),
    ]
    if answer.usable_bytes is not None:
        rows.append(row("verdict", f"required against {gib(answer.usable_bytes)} usable", str(answer.verdict)))
    return rows
