"""The reference cases and everyday files, also as other editors save them."""

import json
from pathlib import Path

import pytest

from tests.core.configs.helpers import CATALOG, SAMPLES, check_sample
from trainplan_service.core.checking.check import check_config
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.schema.check import CheckConfigRequest

REFERENCE = Path(__file__).parents[2] / "reference" / "configs.jsonl"
CASES = [json.loads(line) for line in REFERENCE.read_text().splitlines()]


def with_blank_keys(text):
    if text.startswith("{"):
        return text.replace("{", '{"run_name": null, "fsdp_version": "",', 1)
    return f"{text}hub_token:\nsome_future_key:\nlora_modules_to_save:\n"


SAVED_AS = {
    "as_it_is": lambda text: text,
    "crlf": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n"),
    "byte_order_mark": lambda text: "\ufeff" + text,
    "comments": lambda text: f"# base_model: x\n# args = TrainingArguments(batch_size: 9)\n\n{text}\n# the end",
    "blank_keys": with_blank_keys,
    "no_last_newline": lambda text: text.rstrip(),
}


@pytest.mark.parametrize("save", SAVED_AS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["note"][:40])
def test_reference_case(case, save):
    request = CheckConfigRequest(**case["request"] | {"content": SAVED_AS[save](case["request"]["content"])})
    if "status" in case:
        with pytest.raises(RefusalError) as caught:
            check_config(request, CATALOG)
        assert all(word in str(caught.value) for word in case["mentions"])
        return
    answer = check_config(request, CATALOG)
    assert answer.format == case["group"]
    for path, wanted in case["equals"].items():
        value = answer
        for name in path.split("."):
            value = getattr(value, name)
        assert (f"{name}_{value}".upper() if isinstance(value, str) else value) == wanted, path


@pytest.mark.parametrize("name", SAMPLES)
def test_an_everyday_file_gets_a_real_verdict(name):
    answer = check_sample(name)
    assert name.startswith(answer.format)
    assert (answer.unmodeled, answer.memory.verdict) == ([], "fits")


@pytest.mark.parametrize("save", SAVED_AS)
@pytest.mark.parametrize("name", SAMPLES)
def test_how_a_file_was_saved_changes_nothing(name, save):
    clean, saved = check_sample(name), check_sample(name, SAVED_AS[save](SAMPLES[name]))
    for part in ("job", "layout", "run", "origins", "schedule", "memory", "unmodeled"):
        assert getattr(saved, part) == getattr(clean, part)
