"""Which offers a request leaves to choose from. The source is plan.proto."""

import pytest

from tests.cases import call, codes
from tests.core.planning.toy import JOB, ask, best, offer

OFFERS = (
    offer("a", "slow", usd_per_hour=1),
    offer("b", "slow", usd_per_hour=2, provider="Acme"),
    offer("c", "twin", usd_per_hour=3, provider="other"),
    offer("d", "twin", usd_per_hour=4, provider="Acme"),
)


@pytest.mark.parametrize(
    ("filters", "cheapest"),
    [
        ({}, "a"),
        ({"gpus": ["TWIN"]}, "c"),
        ({"gpus": ["twin", "slow"]}, "a"),
        ({"fixed": {"gpu": "Twin"}}, "c"),
        ({"providers": [" ACME "]}, "b"),
        ({"providers": ["other", "acme"]}, "b"),
        ({"providers": ["acme"], "gpus": ["twin"]}, "d"),
    ],
)
def test_an_offer_must_pass_every_filter(filters, cheapest):
    assert best(*OFFERS, **filters)["instance"] == cheapest


@pytest.mark.parametrize(
    "filters", [{"gpus": ["fast"]}, {"providers": ["aws"]}, {"gpus": ["slow"], "fixed": {"gpu": "twin"}}]
)
def test_filters_that_leave_nothing_are_a_blocker(filters):
    answer = ask(*OFFERS, **filters, job=JOB | {"lora_rank": 8})
    assert not answer["feasible"]
    assert codes(answer["blockers"]) == ["no_offer"]
    assert codes(answer["warnings"]) == ["field_ignored"]


def test_the_catalogue_is_searched_when_the_caller_has_no_offers():
    listed = [each["name"] for each in call("instances")["instances"] if each["gpu"] == "h100"]
    assert best(instances=[], gpus=["h100"])["instance"] in listed


IN_BF16 = JOB | {"precision": "bf16_mixed"}
UNUSABLE = (offer("a", "old"), offer("b", "old"), offer("c", "no-flops"), offer("d", "no-bandwidth"))


def test_each_reason_why_no_offer_can_run_the_job_is_given_once():
    blockers = ask(*UNUSABLE, job=IN_BF16)["blockers"]
    assert codes(blockers) == ["gpu_lacks_bf16", "gpu_speed_unknown", "gpu_speed_unknown"]
    assert blockers[1]["message"] == "The catalogue has no TFLOPS or bandwidth for no-flops."


def test_an_offer_that_cannot_run_the_job_is_passed_over():
    answer = ask(*UNUSABLE, offer("dear", usd_per_hour=100), job=IN_BF16)
    assert (answer["plan"]["instance"], answer["blockers"]) == ("dear", [])
