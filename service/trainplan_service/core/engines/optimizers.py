"""What each optimizer keeps, what it makes while it steps, and how much memory its step goes through."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from trainplan_service.core.engines.engine import Model, OptimizerBytes
from trainplan_service.core.hardware import Placement
from trainplan_service.core.models.description import BYTE, FULL
from trainplan_service.core.models.pipeline import Parameters
from trainplan_service.core.schema.job import Optimizer

# Elements of quantised state that share one fp32 scale.
BITSANDBYTES_BLOCK = 256
TORCHAO_BLOCK = 128

# Times that a step reads or writes something of the weights' size. Each includes 3 for clipping the gradients.
FUSED_PASSES = 10  # One kernel reads a weight, a gradient and two moments, and writes three of them.
FOREACH_PASSES = 22  # Each operation of the update is a pass of its own.

Bytes = Callable[[Parameters, int], int]  # from the parameters, and the bytes in each weight that it updates


def _nothing(parameters: Parameters, bytes_per_weight: int) -> int:
    return 0


def _one_like_the_weights(parameters: Parameters, bytes_per_weight: int) -> int:
    """The model's own weights count as they are where some of them are wider, as `job.fp32_weights` are."""
    return max(bytes_per_weight * parameters.trained, parameters.trained_bytes)


def _two_moments(parameters: Parameters, bytes_per_weight: int) -> int:
    """PyTorch keeps them in the weights' dtype."""
    return 2 * _one_like_the_weights(parameters, bytes_per_weight)


def _two_fp32_moments(parameters: Parameters, bytes_per_weight: int) -> int:
    return 2 * FULL * parameters.trained


def _two_8bit_moments(parameters: Parameters, bytes_per_weight: int) -> int:
    """transformers has bitsandbytes keep the embeddings' state in fp32."""
    quantized = parameters.trained - parameters.trained_embeddings
    scales = FULL * quantized // BITSANDBYTES_BLOCK
    return 2 * (BYTE * quantized + scales + FULL * parameters.trained_embeddings)


def _two_4bit_moments(parameters: Parameters, bytes_per_weight: int) -> int:
    scales = 2 * FULL * parameters.trained // TORCHAO_BLOCK
    return BYTE * parameters.trained + scales


def _factored_moment(parameters: Parameters, bytes_per_weight: int) -> int:
    """One number for each row and each column of a matrix (Shazeer and Stern, Adafactor)."""
    return FULL * parameters.trained_rows_plus_columns


def _adafactor_temporaries(parameters: Parameters, bytes_per_weight: int) -> int:
    """One tensor at a time is in fp32: its weights, its gradient, that gradient's square, and the update."""
    return 4 * FULL * parameters.largest_trained_tensor


class Rule(NamedTuple):
    state: Bytes
    passes: int
    temporaries: Bytes = _nothing
    steps_whole_tensors: bool = False  # so sharding does not shrink its temporaries
    paged: bool = False
    traced: bool = False  # Traces of real steps have checked it.


OPTIMIZERS: dict[Optimizer, Rule] = {
    "adamw_fused": Rule(_two_moments, FUSED_PASSES, traced=True),
    # It takes the square roots of all the second moments at once.
    "adamw_foreach": Rule(_two_moments, FOREACH_PASSES, temporaries=_one_like_the_weights, traced=True),
    "adamw_8bit": Rule(_two_8bit_moments, FUSED_PASSES),
    "adamw_4bit": Rule(_two_4bit_moments, FUSED_PASSES),
    "paged_adamw_8bit": Rule(_two_8bit_moments, FUSED_PASSES, paged=True),
    "paged_adamw_32bit": Rule(_two_fp32_moments, FUSED_PASSES, paged=True),
    "adafactor": Rule(_factored_moment, FOREACH_PASSES, temporaries=_adafactor_temporaries, steps_whole_tensors=True),
    "sgd_momentum": Rule(_one_like_the_weights, passes=11, traced=True),
    "sgd": Rule(_nothing, passes=6),
}


def optimizer_bytes(model: Model, placement: Placement, bytes_per_weight: int) -> OptimizerBytes:
    """One GPU's share, where the optimizer updates the model's own weights, of `bytes_per_weight` each."""
    return _share(model, placement, bytes_per_weight, master_bytes=0)


def optimizer_bytes_with_masters(model: Model, placement: Placement) -> OptimizerBytes:
    """The same, where it updates an fp32 copy of 16-bit weights (Micikevicius et al., Mixed Precision Training)."""
    return _share(model, placement, FULL, master_bytes=FULL * model.parameters.trained)


def flat_optimizer_bytes(model: Model, placement: Placement, stepped_at_once: int) -> OptimizerBytes:
    """The same, where the masters are flat buffers, of which the largest has `stepped_at_once` elements.

    A flat buffer has no rows and columns, so Adafactor keeps a whole second moment for it.
    """
    trained = model.parameters.trained
    flat = replace(model.parameters, trained_rows_plus_columns=trained)
    optimizer = optimizer_bytes_with_masters(model._replace(parameters=flat), placement)
    stepped = Parameters(trained=stepped_at_once, largest_trained_tensor=stepped_at_once)
    return optimizer._replace(temporaries=OPTIMIZERS[model.optimizer].temporaries(stepped, FULL))


def _share(model: Model, placement: Placement, bytes_per_weight: int, master_bytes: int) -> OptimizerBytes:
    rule = OPTIMIZERS[model.optimizer]
    ways = placement.tensor * placement.shards
    state = rule.state(model.parameters, bytes_per_weight)
    temporaries = rule.temporaries(model.parameters, bytes_per_weight)
    fp32_weights_and_gradients = 2 * FULL * model.parameters.trained  # which a host needs to step on
    return OptimizerBytes(
        state=(state + master_bytes) // ways,
        paged=state // ways if rule.paged else 0,
        temporaries=temporaries if rule.steps_whole_tensors else temporaries // ways,
        if_offloaded=(state + fp32_weights_and_gradients) // ways,
    )
