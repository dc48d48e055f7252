"""Every row that explains memory, speed or a plan is true as printed."""

import random

from tests.cases import call
from tests.core.memory.test_laws import random_requests
from tests.explanations import check_rows


def values(answer):
    return {row["quantity"]: row["value"] for row in answer["explanation"]}


def test_the_rows_of_memory_add_up():
    verdicts = set()
    for job, layout, _ in random_requests(11, 120):
        answer = call("memory", job=job, layout=layout, explain=True)
        check_rows(answer["explanation"])
        shown = values(answer)
        for item in answer["breakdown"]:
            assert shown[item["name"].replace("_", " ")] == f"{item['bytes'] / 2**30:,.2f} GiB"
        assert shown["required"] == f"{answer['required_bytes'] / 2**30:,.2f} GiB"
        assert f"VERDICT_{shown['verdict'].upper()}" == answer["verdict"]
        verdicts.add(shown["verdict"])
    assert verdicts >= {"fits", "does_not_fit"}


def test_a_tight_verdict_is_explained_by_fragmentation():
    job = {"model": "Llama-3.2-1B", "sequence_length": 2048}
    just_short = call("memory", job=job)["required_bytes"] - 2**30
    rows = call("memory", job=job, layout={"custom_gpu": {"memory_bytes": just_short}}, explain=True)["explanation"]
    check_rows(rows)
    assert (rows[-1]["value"], "fragmentation" in rows[-1]["formula"]) == ("tight", True)


def test_the_logits_row_shows_rows_tokens_and_bytes():
    """The loss's backward holds three fp32 tensors over the vocabulary."""
    job = {"model": "Llama-3.2-1B", "sequence_length": 2048}
    rows = call("memory", job=job, layout={"per_device_batch_size": 4}, explain=True)["explanation"]
    formulas = {row["quantity"]: row["formula"] for row in rows}
    assert formulas["logits"].startswith(f"4 rows x 2,048 tokens x {3 * 4 * 128256:,} bytes;")


def test_the_rows_of_speed_add_up():
    for index, (job, layout, _) in enumerate(random_requests(12, 80)):
        observations = [{"layout": layout, "tokens_per_second_per_gpu": 900}] if index % 3 == 0 else []
        answer = call("throughput", job=job, layout=layout, observations=observations, explain=True)
        check_rows(answer["explanation"])
        assert len(answer["explanation"]) == 6


def test_the_rows_of_a_plan_add_up():
    rng = random.Random(13)
    for trainer in ("textbook", "transformers", "lightning", "torchtune", "axolotl", "megatron"):
        answer = call(
            "plan",
            job={"model": "Llama-3.2-1B", "sequence_length": 1024},
            run={"dataset_examples": rng.randint(500, 9000), "epochs": 3, "trainer": trainer}
            | rng.choice([{}, {"mean_sequence_length": 300}]),
            target_batch_size=32,
            gpus=["h100"],
            max_gpu_count=16,
            setup_hours=rng.choice([0, 0.25]),
            utilization=rng.choice([1, 0.8]),
            explain=True,
        )
        check_rows(answer["explanation"])
        assert {"total steps", "step seconds", "hours", "cost in US dollars"} <= values(answer).keys()
