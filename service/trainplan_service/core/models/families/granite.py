"""Granite: Llama with multipliers, which save nothing for the backward pass."""

from trainplan_service.core.models.families.llama import Llama


class Granite(Llama):
    model_type = "granite"


FAMILY = Granite
