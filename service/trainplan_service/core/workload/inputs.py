"""What a row of a job holds: tokens, or the patches of an image."""

from trainplan_service.core.errors import RefusalError, required
from trainplan_service.core.models.config import Architecture
from trainplan_service.core.models.dimensions import Lengths
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Job
from trainplan_service.core.workload.draft import Draft


def settle(draft: Draft) -> None:
    reads_images = draft.job.task == "image_classification"
    draft.settle({"image_size": draft.architecture.shape.image_size}, reads_images, otherwise="the model reads text")
    draft.settle({"sequence_length": None}, not reads_images, otherwise="the model reads images")
    has_target = draft.job.task == "seq2seq_lm"
    draft.settle({"target_length": draft.job.sequence_length}, has_target, otherwise="the model has no target text")
    if draft.architecture.family.vision:
        message = "The vision tower counts as frozen weights. Images, and training the tower, would add memory."
        draft.warn("vision_tower_frozen", message)


def count_positions(draft: Draft) -> int:
    """That attention sees in a row."""
    if draft.job.image_size:
        return _count_patches(draft.job.image_size, draft.architecture)
    return _count_tokens(draft)


def add_to(recipe: Recipe, job: Job, architecture: Architecture, positions: int) -> Recipe:
    window = architecture.shape.sliding_window
    return recipe._replace(
        padding_mask=job.padding_mask and not job.padding_free and not job.image_size,
        joins_rows=job.padding_free and job.attention != "flash_attention" and not job.image_size,
        past_window=job.attention == "sdpa" and window is not None and positions >= window,
        image_size=job.image_size or 0,
    )


def lengths_of(job: Job, architecture: Architecture, positions: float) -> Lengths:
    """Of a row with this many positions. A shorter source has a target that is shorter in proportion."""
    if job.image_size:
        return Lengths(patches=positions)
    if job.target_length and job.sequence_length:
        return Lengths(tokens=positions, target_tokens=positions * job.target_length / job.sequence_length)
    return Lengths(tokens=positions)


def _count_patches(image_size: int, architecture: Architecture) -> int:
    """With the class token. A convolutional network has no patches, and counts as one position."""
    patch_size = architecture.shape.patch_size
    if patch_size is None:
        return 1
    if image_size < patch_size:
        problem = f"is {image_size}, which is less than one patch; give {patch_size} or more"
        raise RefusalError("INVALID_VALUE", "job.image_size", problem)
    return (image_size // patch_size) ** 2 + 1


def _count_tokens(draft: Draft) -> int:
    length = required(draft.job.sequence_length, "job.sequence_length", "give the longest padded example, in tokens")
    most = draft.architecture.shape.max_position_embeddings
    if most and length > most:
        draft.warn("sequence_too_long", f"job.sequence_length is {length:,}, but the model has {most:,} positions.")
    return length
