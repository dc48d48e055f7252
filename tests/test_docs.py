"""The manual's links and lists. tests/integration/test_manual.py runs its commands."""

import re
from pathlib import Path

import pytest

from tests.bench import accuracy
from tests.cases import REFERENCE, read_cases
from trainplan_service.core.models.families import FAMILIES
from trainplan_service.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_lists_every_family_and_setting():
    models, operating = ((ROOT / "docs" / name).read_text() for name in ("models.md", "operating.md"))
    assert [name for name in FAMILIES if f"`{name}`" not in models] == []
    assert [name for name in vars(Settings()) if f"`--{name.replace('_', '-')}`" not in operating] == ["token"]


def test_the_readme_gives_the_figures_of_the_accuracy_page():
    assert accuracy.marked_texts(accuracy.README) == {"summary": accuracy.summary(accuracy.stated_tables())}


def test_every_published_run_is_credited():
    credits = (REFERENCE / "README.md").read_text()
    sources = {case["group"] for path in REFERENCE.glob("*gpu_*.jsonl") for case in read_cases(path)}
    assert sources
    assert [source for source in sources if f"| `{source}` |" not in credits] == []


def test_each_formula_leads_to_code_that_exists():
    core = ROOT / "service/trainplan_service/core"
    cited = re.findall(r"`([\w/]+\.py):(\w+)`", "".join(page.read_text() for page in PAGES))
    missing = [
        (path, name)
        for path, name in cited
        if not re.search(rf"^\s*(def {name}\(|class {name}\b|{name}\b.* = )", (core / path).read_text(), re.M)
    ]
    assert cited
    assert missing == []
