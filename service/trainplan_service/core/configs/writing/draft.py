"""A file being written: the launch that it describes, and what the writer has to tell the caller."""

from dataclasses import dataclass, field
from typing import Any

from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.errors import RefusalError, quoted
from trainplan_service.core.schema.common import Format, Notice
from trainplan_service.core.schema.job import Job
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.schedule import parse_version

FILL_IN = "FILL_IN"  # starts every value that only the user knows
NULL = object()  # written as null, for a key that must be there
NEWEST = (10**6, 0)
PARALLEL_SIZES = ("tensor_parallel_size", "pipeline_parallel_size", "context_parallel_size")
ZERO_STAGES = {"zero1": 1, "zero2": 2, "zero3": 3}
RENDEZVOUS_PORT = 29500  # torchrun's default


@dataclass
class Draft:
    launch: Launch
    format: Format
    command: str = ""  # what starts the training on each node
    files: list[str] = field(default_factory=list)  # what that command reads
    substitutes: dict[str, tuple[Any, str]] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    @property
    def job(self) -> Job | None:
        return self.launch.workload.job if self.launch.workload else None

    @property
    def model_name(self) -> str:
        return (self.launch.workload and self.launch.workload.hub_id) or f"{FILL_IN}_MODEL"

    @property
    def warmup_steps(self) -> int | None:
        """None when only a ratio is known."""
        if self.launch.schedule:
            return self.launch.schedule.warmup_steps
        return None if self.launch.run.warmup_ratio else self.launch.run.warmup_steps or 0

    @property
    def packed(self) -> bool:
        return self.launch.run.packing or self.launch.run.dataset_tokens is not None

    def value(self, path: str) -> Any:
        """The field at a path such as "layout.sharding"; None for a job's field when there is no job."""
        message, name = path.split(".")
        if path == "job.sequence_length":
            return self.launch.sequence_length
        return getattr(self.job if message == "job" else getattr(self.launch, message), name, None)

    def release(self, trainer: Trainer) -> tuple[int, int]:
        return release(self.launch.run.trainer_version if self.launch.run.trainer == trainer else None)

    def cannot(self, path: str, hint: str = "") -> RefusalError:
        problem = f"is {quoted(self.value(path))}, which the {self.format} format cannot express"
        return RefusalError("UNSUPPORTED", path, problem + (hint and f"; {hint}"))

    def allow(self, path: str, *values: object) -> None:
        """Refuse the field unless it is unset or one of the values."""
        if self.value(path) not in (None, *values):
            raise self.cannot(path, f"it takes {' or '.join(map(str, values))}" if values else "")

    def refuse_parallelism(self, *sizes: str) -> None:
        for size in sizes or PARALLEL_SIZES:
            if getattr(self.launch.layout, size) > 1:
                raise self.cannot(f"layout.{size}")

    def substitute(self, path: str, value: Any, words: str = "") -> None:
        """The trainer cannot do as planned, so the file has the nearest thing, which `value` stands for."""
        self.substitutes[path] = (value, words or str(value))

    def skip_experts(self) -> None:
        """For a trainer whose "all linear layers" leaves out fused experts."""
        workload = self.launch.workload
        if workload and workload.architecture.shape.num_local_experts and "all-linear" in workload.job.lora_targets:
            self.substitute("job.lora_targets", workload.job.lora_targets, "all but the fused experts")

    def refuse_packing(self) -> None:
        if self.packed:
            raise self.cannot("run.packing" if self.launch.run.packing else "run.dataset_tokens", "DPO does not pack")

    def warn(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, message))

    def header(self, *notes: str) -> str:
        """The comment that a trainer's file starts with."""
        lines = [*notes, f"Replace each {FILL_IN} value, then run on each node: {self.command}"]
        return "".join(f"# {line}\n" for line in lines)


def release(version: str | None) -> tuple[int, int]:
    return parse_version(version) if version else NEWEST


def torchrun_flags(launch: Launch) -> str:
    """Where a run has several nodes, the scheduler's file or the user sets NODE_RANK and MASTER_ADDR."""
    flags = f"--nnodes {launch.nodes} --nproc_per_node {launch.gpus_per_node}"
    if launch.nodes > 1:
        flags += f' --node_rank "$NODE_RANK" --master_addr "$MASTER_ADDR" --master_port {RENDEZVOUS_PORT}'
    return flags


def to_yaml(tree: dict[str, Any]) -> str:
    """Keys whose value is None are left out."""
    import yaml  # here, since the default format needs none and importing it takes 20 ms

    class Dumper(yaml.SafeDumper):
        def represent_str(self, data: str) -> yaml.ScalarNode:
            return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)

        def ignore_aliases(self, data: object) -> bool:
            return True

    Dumper.add_representer(str, Dumper.represent_str)
    Dumper.add_representer(object, Dumper.represent_none)
    return yaml.dump(without_none(tree), Dumper=Dumper, sort_keys=False, width=2**16)


def without_none(tree: dict[str, Any]) -> dict[str, Any]:
    return {key: without_none(each) if type(each) is dict else each for key, each in tree.items() if each is not None}
