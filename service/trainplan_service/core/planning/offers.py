"""The offers that a request allows."""

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import RefusalError, unknown_name
from trainplan_service.core.hardware import cannot_run, usable_bytes
from trainplan_service.core.planning.space import Offer
from trainplan_service.core.schema.common import Notice
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.schema.plan import PlanRunRequest
from trainplan_service.core.workload import Workload


def find_offers(request: PlanRunRequest, workload: Workload, catalog: Catalog) -> tuple[list[Offer], list[Notice]]:
    """With the reasons why any that pass the filters cannot run the job."""
    if "custom_gpu" in request.fixed:
        problem = "cannot be planned for, as no instance has it; add it to the server's catalogue, and give instances"
        raise RefusalError("UNSUPPORTED", "fixed.custom_gpu", problem)
    instances, layout = request.instances or catalog.instances, Layout(**request.fixed)
    gpus = {catalog.gpu(name, f"gpus[{index}]").name for index, name in enumerate(request.gpus)}
    only = catalog.gpu(layout.gpu, "fixed.gpu").name if layout.gpu is not None else None
    providers = [name.strip().lower() for name in request.providers]
    known = {(each.provider or "").lower() for each in (*instances, *catalog.instances)} - {""}
    for index, name in enumerate(providers):
        if name not in known:
            raise unknown_name(f"providers[{index}]", name, sorted(known), "a known provider")
    offers, reasons = [], {}
    for index, instance in enumerate(instances):
        gpu = catalog.check_instance(instance, f"instances[{index}]")
        if (gpus and gpu.name not in gpus) or only not in (None, gpu.name):
            continue
        if providers and (instance.provider or "").lower() not in providers:
            continue
        problems = cannot_run(workload, gpu)
        if not (gpu.dense_half_tflops and gpu.memory_bandwidth_gb_s):
            problems.append(Notice("gpu_speed_unknown", f"The catalogue has no TFLOPS or bandwidth for {gpu.name}."))
        reasons.update({each.message: each for each in problems})
        if not problems:
            offers.append(Offer(instance, gpu, usable_bytes(layout, gpu)))
    return offers, list(reasons.values())
