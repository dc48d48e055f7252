"""Ministral 8B: Mistral's layers."""

from trainplan_service.core.models.families.mistral import Mistral


class Ministral(Mistral):
    model_type = "ministral"


FAMILY = Ministral
