"""XLM-RoBERTa: BERT, with the pooler's layer in its classifier."""

from trainplan_service.core.models.families.bert import Bert, MaskedHead


class XlmRoberta(Bert):
    model_type = "xlm-roberta"
    root = "roberta"
    has_pooler = False
    masked_head = MaskedHead(transform="lm_head.dense", decoder="lm_head.decoder")


FAMILY = XlmRoberta
