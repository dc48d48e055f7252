"""`stage: orpo`, in memory, speed, plans and trainers' files. tests/oracles/test_orpo_trace.py has TRL's own step."""

import pytest

from tests.cases import call
from trainplan import InvalidRequestError

VOCABULARY, LENGTH = 128256, 2048
JOB = {"model": "Llama-3.2-1B", "sequence_length": LENGTH, "stage": "orpo"}


def breakdown(**job):
    answer = call("memory", job=JOB | job, layout={"per_device_batch_size": 3})
    return {item["name"]: item["bytes"] for item in answer["breakdown"]}


@pytest.mark.parametrize("loss", ["standard", "in_place", "chunked", "fused_linear"])
def test_the_loss_holds_18_bytes_a_logit_whatever_is_asked_for(loss):
    """As traced from TRL 1.20: the fp32 logits, a log-softmax of the chosen half, and three gradients."""
    assert breakdown(loss=loss)["logits"] == 2 * 3 * LENGTH * VOCABULARY * (4 + 4 // 2 + 3 * 4)


def test_there_is_no_reference_model():
    assert "reference_model" in breakdown(stage="dpo")
    assert "reference_model" not in breakdown()


def test_a_pair_takes_the_flops_of_two_plain_examples():
    def flops(stage, batch):
        layout = {"gpu": "h100", "per_device_batch_size": batch}
        return call("throughput", job=JOB | {"stage": stage}, layout=layout)["flops_per_step"]

    assert flops("orpo", batch=3) == flops("sft", batch=6)


def test_a_fused_loss_is_no_remedy_and_the_answer_says_so():
    answer = call("memory", job=JOB | {"loss": "chunked"}, layout={"gpu": "l4", "per_device_batch_size": 4})
    assert answer["remedies"]
    assert not any("loss" in remedy.get("job", {}) for remedy in answer["remedies"])
    assert any("job.loss counts as standard" in each for each in answer["assumptions"])


def test_it_needs_a_language_model():
    with pytest.raises(InvalidRequestError, match="is orpo, which needs the task causal_lm"):
        call("memory", job=JOB | {"model": "bert-base-uncased"})


@pytest.mark.parametrize(
    "content",
    [
        "base_model: Llama-3.2-1B\nrl: orpo\norpo_alpha: 0.1",
        "base_model: Llama-3.2-1B\nrl: simpo\nadapter: lora\nlora_r: 8",
        "model_name_or_path: Llama-3.2-1B\nstage: dpo\npref_loss: orpo",
        "model_name_or_path: Llama-3.2-1B\nstage: dpo\npref_loss: simpo",
    ],
)
def test_trainers_files_are_read_as_orpo(content):
    answer = call("check", content=content, layout={"gpu": "h200"})
    assert (answer["job"]["stage"], answer["unmodeled"]) == ("STAGE_ORPO", [])


@pytest.mark.parametrize(
    ("trainer", "lines"),
    [("axolotl", ["rl: orpo", "type: chat_template.argilla"]), ("transformers", ["stage: dpo", "pref_loss: orpo"])],
)
def test_a_plan_gets_a_file_that_runs_orpo(trainer, lines):
    run = {"dataset_examples": 1000, "trainer": trainer}
    content = call("plan", job=JOB, run=run, target_batch_size=8, gpus=["h200"])["plan"]["configs"][0]["content"]
    assert [line for line in lines if line not in content] == []
