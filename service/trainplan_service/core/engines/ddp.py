"""PyTorch's DistributedDataParallel, or one GPU alone. Every GPU holds the whole model, as it was loaded."""

from trainplan_service.core.engines.common import offload_optimizer
from trainplan_service.core.engines.engine import Buffers, Engine, Model, Payload, Remarks, States, Traffic
from trainplan_service.core.engines.links import Links
from trainplan_service.core.engines.optimizers import optimizer_bytes
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import HALF
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job


def cast(recipe: Recipe, placement: Placement) -> Recipe:
    return recipe


def hold(model: Model, placement: Placement) -> States:
    parameters = model.parameters
    # Without gradient_as_bucket_view, its buckets are a second copy of the gradients.
    buckets = parameters.trained_bytes if placement.replicas > 1 else 0
    states = States(
        weights=parameters.frozen_bytes + parameters.trained_bytes,
        reference=model.reference_parameters * model.loaded.bytes_per_weight,
        gradients=parameters.trained_bytes,
        optimizer=optimizer_bytes(model, placement, bytes_per_weight=HALF),  # or each weight's own size, if more
        buffers=Buffers().plus(buckets),
    )
    return offload_optimizer(states, placement)


def send(payload: Payload, placement: Placement, links: Links) -> Traffic:
    """It averages each bucket as soon as a step's last backward pass has filled it."""
    averaging = links.all_reduce(payload.gradient_bytes_as_kept, placement.replicas, placement.tensor)
    return Traffic(seconds_in_last_backward=averaging)


def remarks(job: Job, placement: Placement) -> Remarks:
    return Remarks()


ENGINE = Engine(cast, hold, send, remarks)
