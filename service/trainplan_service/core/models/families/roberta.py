"""RoBERTa."""

from trainplan_service.core.models.families.xlm_roberta import XlmRoberta
from trainplan_service.core.models.keys import size


class Roberta(XlmRoberta):
    model_type = "roberta"

    vocab_size: int = size(50265)


FAMILY = Roberta
