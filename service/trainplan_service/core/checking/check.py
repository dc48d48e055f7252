"""CheckConfig: read a trainer's file and its attachments, then estimate what they resolve to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trainplan_service.core.batch.steps import Batch
from trainplan_service.core.cards import find_gpu
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.checking.detect import detect
from trainplan_service.core.checking.habits import add_habits
from trainplan_service.core.checking.resolve import resolve
from trainplan_service.core.configs.reading.parse import parse
from trainplan_service.core.configs.reading.reading import MOST_LISTED_KEYS, Reading
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.errors import RefusalError, required
from trainplan_service.core.explain import gib
from trainplan_service.core.hardware import FSDP, data_parallel_size, given_settings
from trainplan_service.core.launchers.accelerate.read_habits import AccelerateHabits
from trainplan_service.core.launchers.fsdp import SYNC_KEY
from trainplan_service.core.memory.estimate import estimate_memory
from trainplan_service.core.schema.check import CheckConfigRequest, CheckConfigResponse, Origin
from trainplan_service.core.schema.common import Format, Notice
from trainplan_service.core.schema.estimates import (
    EstimateMemoryRequest,
    EstimateMemoryResponse,
    EstimateThroughputRequest,
    Verdict,
)
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.schema.run import Run
from trainplan_service.core.throughput.estimate import estimate_throughput
from trainplan_service.core.trainers.registry import FORMATS, READABLE, USUAL_TRAINER, find_trainer
from trainplan_service.core.trainers.schedule import count_schedule
from trainplan_service.core.workload import resolve_job

ATTACHABLE: tuple[Format, ...] = ("accelerate", "deepspeed")  # in the order that they are read


def check_config(
    request: CheckConfigRequest, catalog: Catalog, check_interrupt: Callable[[], None] = lambda: None
) -> CheckConfigResponse:
    given = {"job": request.job, "layout": request.layout, "run": request.run}
    paths = {f"{message}.{name}": value for message, fields in given.items() for name, value in fields.items()}
    engine = given_settings(paths.pop("layout.engine", None))
    paths |= {f"layout.engine.{name}": value for name, value in engine.items()}
    gpu = find_gpu(Layout(**request.layout), catalog)
    reading = Reading(
        request={path: value for path, value in paths.items() if value not in (None, (), [])},
        supports_bf16=gpu is None or gpu.supports_bf16,
    )
    file_format = _read_files(request, reading, check_interrupt)
    try:
        return _estimate(file_format, reading, catalog, request.explain)
    except RefusalError as refusal:
        setting = reading.settings.get(refusal.field.partition("[")[0])
        if setting is None or not setting.in_file or refusal.field in reading.request:
            raise
        raise RefusalError(refusal.reason, setting.key, f"({refusal.field}) {refusal.problem}") from None


def _open(
    content: str | None, named: Format | None, prefix: str, check_interrupt: Callable[[], None]
) -> tuple[Format, Source]:
    if named and named not in READABLE:
        problem = f"is {named}, which is written but not read; give one of {', '.join(READABLE)}"
        raise RefusalError("UNSUPPORTED", f"{prefix}format", problem)
    text = required(content, f"{prefix}content", "give the config file's text")
    source = parse(text, f"{prefix}content", check_interrupt)
    if source.is_python and named and not FORMATS[named].reads_python:
        raise RefusalError("CONFLICTING_FIELDS", f"{prefix}format", f"is {named}, but the file is a Python script")
    return named or detect(source, f"{prefix}format"), source


def _read_files(request: CheckConfigRequest, reading: Reading, check_interrupt: Callable[[], None]) -> Format:
    """A trainer's file is read first, since it may name the others or hold DeepSpeed's settings itself."""
    file_format, source = _open(request.content, request.format, "", check_interrupt)
    attached = _open_attachments(request, file_format, check_interrupt)
    if file_format in ATTACHABLE:
        reading.habits = AccelerateHabits()
    else:
        FORMATS[file_format].load_reader().read(source, reading)
    for name in ATTACHABLE:
        if name == "deepspeed" and reading.inline_deepspeed:
            if name in attached:
                raise RefusalError("CONFLICTING_FIELDS", "attachments", "has a deepspeed file, but content holds one")
            attached[name] = reading.inline_deepspeed
        if name == file_format:
            FORMATS[name].load_reader().read(source, reading)
        elif name in attached:
            FORMATS[name].load_reader().read(attached[name], reading)
        elif name in reading.named_files:
            _report_missing_file(reading.named_files[name], reading)
    return file_format


def _open_attachments(
    request: CheckConfigRequest, file_format: Format, check_interrupt: Callable[[], None]
) -> dict[Format, Source]:
    attached: dict[Format, Source] = {}
    for index, attachment in enumerate(request.attachments):
        field = f"attachments[{index}]"
        if attachment.format == "requirements":
            continue  # A program may attach all of a plan's other files, and this one holds no setting.
        name, source = _open(attachment.content, attachment.format, f"{field}.", check_interrupt)
        if name not in ATTACHABLE:
            raise RefusalError("UNSUPPORTED", field, f"is in the {name} format; attach deepspeed or accelerate files")
        if name in attached or name == file_format:
            raise RefusalError("CONFLICTING_FIELDS", field, f"is a second {name} file; send one")
        attached[name] = replace(source, label=f"{name}:")
    return attached


def _report_missing_file(key: str, reading: Reading) -> None:
    # The file could save memory only by sharding or offloading, so it cannot when the request settles both.
    savings_are_known = {"layout.sharding", "layout.offload"} <= reading.request.keys()
    reading.report_unmodeled(key, "adds" if savings_are_known else "either")
    reading.warn("attachment_missing", f"{key} names a file that was not sent; add it to attachments.")


def _estimate(file_format: Format, reading: Reading, catalog: Catalog, explain: bool) -> CheckConfigResponse:
    fields = resolve(reading, catalog)
    layout, run = Layout(**fields["layout"]), Run(**{"trainer": USUAL_TRAINER, **fields["run"]})
    given_job = Job(**fields["job"])
    add_habits(given_job, layout, run, reading, catalog)
    job = resolve_job(given_job, catalog, find_gpu(layout, catalog)).job
    batch = Batch(
        micro=layout.per_device_batch_size,
        accumulation=layout.gradient_accumulation_steps,
        ranks=data_parallel_size(layout, "layout."),
    )
    schedule, warnings = count_schedule(run, batch, job.sequence_length)
    if schedule and not reading.steps_are_exact:
        schedule = replace(schedule, exact=False)
    memory = estimate_memory(EstimateMemoryRequest(job=given_job, layout=layout, explain=explain), catalog)
    gpu, throughput = find_gpu(layout, catalog), None
    if gpu and gpu.dense_half_tflops and gpu.memory_bandwidth_gb_s:
        throughput = estimate_throughput(
            EstimateThroughputRequest(job=given_job, layout=layout, explain=explain), catalog
        )
    if layout.sharding in FSDP and find_trainer(run.trainer).delays_fsdp_reduction and not reading.syncs_each_batch:
        _note_whole_gradients(job, layout, memory, reading)
    doubted = _doubt(memory, reading) if reading.can_start else _rule_out(memory)
    job = replace(job, hf_config=None)
    return CheckConfigResponse(
        format=file_format,
        job=job,
        layout=layout,
        run=run,
        origins=_origins(reading, job=job, layout=layout, run=run),
        effective_batch_size=batch.size,
        schedule=schedule,
        memory=doubted,
        throughput=throughput,
        ignored_keys=sorted(reading.ignored),
        unmodeled=list(reading.unmodeled.values()),
        assumptions=reading.assumptions + memory.assumptions,
        warnings=reading.warnings + warnings + doubted.warnings,
        explanation=memory.explanation,
    )


def _note_whole_gradients(job: Job, layout: Layout, memory: EstimateMemoryResponse, reading: Reading) -> None:
    """The estimate has FSDP reduce on every micro batch. By default Trainer does so only on a step's last."""
    bytes_per_gradient = 4 if job.precision == "fp32" else 2
    extra = memory.trainable_parameter_count * bytes_per_gradient // layout.tensor_parallel_size
    if layout.gradient_accumulation_steps > 1 and layout.gpu_count > 1:
        message = f"While it accumulates, each GPU holds up to {gib(extra)} of whole gradients more. Set {SYNC_KEY}."
        reading.warn("fsdp_keeps_whole_gradients", message)
        if memory.usable_bytes is not None and memory.required_bytes + extra > memory.usable_bytes:
            reading.report_unmodeled(SYNC_KEY, "adds")


def _doubt(memory: EstimateMemoryResponse, reading: Reading) -> EstimateMemoryResponse:
    """Turn each verdict that an unmodelled key could overturn into unknown."""
    adding = [each.key for each in reading.unmodeled.values() if each.may_add_memory]
    saving = [each.key for each in reading.unmodeled.values() if each.may_save_memory]

    def doubts(verdict: Verdict | None) -> list[str]:
        if verdict is None:
            return []
        return saving if verdict == "does_not_fit" else adding

    remedies = [replace(each, verdict="unknown") if doubts(each.verdict) else each for each in memory.remedies]
    memory = replace(memory, remedies=remedies)
    if adding:
        memory.max_per_device_batch_size = None
    can_start = all(warning.code != "gpu_lacks_flash_attention" for warning in memory.warnings)
    if can_start and (keys := doubts(memory.verdict)):
        listed = ", ".join(keys[:MOST_LISTED_KEYS])
        message = f"The verdict would be {memory.verdict}, but these keys are not modelled: {listed}."
        warnings = [*memory.warnings, Notice(code="verdict_unknown", message=message)]
        memory = replace(memory, verdict="unknown", warnings=warnings)
    return memory


def _rule_out(memory: EstimateMemoryResponse) -> EstimateMemoryResponse:
    """No saving of memory helps a run that cannot start."""
    return replace(memory, verdict="does_not_fit", max_per_device_batch_size=0, remedies=[])


def _origins(reading: Reading, **messages: Any) -> dict[str, Origin]:
    origins: dict[str, Origin] = dict.fromkeys(reading.request, "request")
    if engine := messages["layout"].engine:
        messages |= {"layout": replace(messages["layout"], engine=None), "layout.engine": engine}
    for message, fields in messages.items():
        for name, value in vars(fields).items():
            path = f"{message}.{name}"
            if path in reading.settings and value is not None:
                origins[path] = "file" if reading.settings[path].in_file else "default"
            elif value not in (None, ()):
                origins.setdefault(path, "default")
    return dict(sorted(origins.items()))
