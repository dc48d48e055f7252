"""Proof that the guard bites. A copy of the first release is damaged in every way, and each loss must be reported.

These need the git history, chromium and the code generator, so only .ci/run names them.
"""

import json

import pytest

from tests.integration.tools import ROOT, run
from tests.release.compare import losses
from tests.release.history import Release, export, releases
from tests.release.survey import PROBES

PROTOS, CLIENT, SERVICE = "proto/trainplan/v1", "client/trainplan", "service/trainplan_service"
CATALOG, TABS = f"{SERVICE}/core/catalog", f"{SERVICE}/gateway/static/tabs.js"
# For each file, the text to replace and its replacement.
DAMAGE = {
    f"{PROTOS}/gpu_sizing.proto": {"cost_usd = 8": "cost_usd = 18"},
    f"{PROTOS}/job.proto": {"message Job {": "message Job {\n  // A second gpu.\n  optional string gpu = 99;"},
    f"{PROTOS}/planner_service.proto": {'"/v1/quick-batch-size"': '"/v1/quick"'},
    f"{CLIENT}/__init__.py": {'    "OverloadedError",\n': ""},
    f"{CLIENT}/_client.py": {"tls: bool = False": "use_tls: bool = False", "if tls or": "if use_tls or"},
    f"{CLIENT}/_json/write.py": {"if keeps_empty or value:": 'if (keeps_empty or value) and name != "gpu_hours":'},
    f"{CLIENT}/cli/__init__.py": {
        "FINE, NEGATIVE, BAD_INPUT, UNREACHABLE = range(4)": "FINE, NEGATIVE, BAD_INPUT, UNREACHABLE = 0, 0, 2, 4",
        '"--force"': '"--overwrite"',
        'variable("TRAINPLAN_TLS_CA")': "None",
        "tls=options.tls": "use_tls=options.tls",
    },
    f"{CLIENT}/cli/files.py": {"json.detect_encoding(data)": '"utf-8-sig"'},
    f"{SERVICE}/settings.py": {'"--catalog", action': '"--catalogue", dest="catalog", action'},
    f"{SERVICE}/server/catalog_files.py": {", *vars(rows.Listing())]": "]"},
    f"{SERVICE}/gateway/app.py": {'"/readyz"': '"/ready"'},
    f"{SERVICE}/core/models/families/llama.py": {'"olmo": _family': '"olmo1": _family'},
    f"{CATALOG}/gpus.json": {'"t4-16gb"': '"t4-16"'},
    f"{CATALOG}/models.json": {'"llama-2-7b-chat"': '"llama-2-chat"'},
    f"{CATALOG}/instances.json": {'"g5.2xlarge"': '"g5"', '"azure"': '"microsoft"'},
    f"{CATALOG}/presets.json": {'"name": "alpaca"': '"name": "llama"'},
    TABS: {"  accumulation: {": "  throughput: {", '      ["budget_usd", "Budget (dollars)"],\n': ""},
}
LOSSES = [
    ("protos", "field trainplan.v1.SizeGpusResponse.cost_usd = 8 is optional double"),
    ("protos", "rpc trainplan.v1.PlannerService.EstimateQuickBatchSize is at /v1/quick-batch-size"),
    ("short-names", "`trainplan memory --gpu` sets layout.gpu"),
    ("short-names", "/v1/memory?gpu= sets layout.gpu"),
    ("flags", "`trainplan plan` has --force, with no value"),
    ("flags", "`trainplan serve` has --catalog, with a value"),
    ("variables", "`trainplan gpus --server` reads TRAINPLAN_TLS_CA"),
    ("exit-statuses", "`trainplan memory` exits with 1 on a job that does not fit"),
    ("exit-statuses", "`trainplan` exits with 3 on a server that is down"),
    ("routes", "POST /v1/quick-batch-size answers 200"),
    ("routes", "GET /readyz answers 200"),
    ("response-keys", "/v1/gpu-sizing answers with gpu_hours (number)"),
    ("response-keys", "`trainplan gpu-sizing --json` prints gpu_hours (number)"),
    ("client-names", "trainplan.OverloadedError exists"),
    ("client-names", "trainplan.Client takes tls by keyword"),
    ("client-calls", "Client.size_gpus gets gpu_hours (number)"),
    ("client-calls, from the release's own client", "Client.size_gpus gets cost_usd (number)"),
    ("catalogues", "layout.gpu takes t4-16gb"),
    ("catalogues", "job.model takes llama-2-7b-chat"),
    ("catalogues", "/v1/instances lists g5.2xlarge"),
    ("catalogues", "providers takes azure"),
    ("catalogues", "preset takes alpaca"),
    ("catalogues", "hf_config.model_type takes olmo"),
    ("files", "--catalog opens the release's own list as gpus.json"),
    ("files", "--catalog catalog.yaml in utf-16 adds acme-x1 to gpus"),
    ("files", "--request request.yaml in utf-16 gives 1953 steps of 64 examples"),
    ("page", "#accumulation opens its tab"),
    ("page", "#plan?budget_usd= fills its control"),
]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return export(releases()[0], tmp_path_factory.mktemp("trials") / "release")


@pytest.fixture(scope="module")
def comparisons(release):
    damaged = export(releases()[0], release.with_name("damaged"))
    for name, replacements in DAMAGE.items():
        text = (damaged / name).read_text()
        for old, new in replacements.items():
            assert old in text, name
            text = text.replace(old, new)
        (damaged / name).write_text(text)
    run(ROOT / ".venv-proto/bin/python", "scripts/generate_protos.py", cwd=damaged)
    return {each.title: each for each in losses(release, damaged, list(PROBES))}


@pytest.mark.parametrize(("title", "fact"), LOSSES)
def test_the_loss_is_reported(comparisons, title, fact):
    assert fact in comparisons[title].lost


def test_every_probe_is_tried_and_keeps_what_was_not_damaged(comparisons):
    assert {title for title, _ in LOSSES} == set(comparisons)
    assert [title for title, each in comparisons.items() if len(each.lost) > len(each.released) * 0.6] == []


def test_every_short_name_that_the_release_recorded_is_guarded(release, comparisons):
    facts = comparisons["short-names"].released
    for line in (release / "tests/golden/short_names.txt").read_text().splitlines():
        route, name, _, path = line.split()
        assert f"{route}?{name}= sets {path}" in facts
        assert f"`trainplan {route.removeprefix('/v1/')} --{name.replace('_', '-')}` sets {path}" in facts


def test_every_client_name_that_the_release_recorded_is_guarded(release, comparisons):
    names = (release / "tests/golden/client_names.txt").read_text().split()
    assert {f"trainplan.{name} exists" for name in names} <= comparisons["client-names"].released


@pytest.mark.parametrize(("catalogue", "field"), [("gpus", "layout.gpu"), ("models", "job.model")])
def test_every_alias_in_the_release_is_guarded(release, comparisons, catalogue, field):
    rows = json.loads((release / CATALOG / f"{catalogue}.json").read_text())[catalogue]
    facts = {f"{field} takes {name}" for row in rows for name in (row["name"], *row.get("aliases", []))}
    assert facts <= comparisons["catalogues"].released


def test_a_missing_commit_fails_and_says_what_to_do(tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)Release 9\.9 cannot be checked.*--unshallow"):
        export(Release(commit="1" * 40, name="9.9"), tmp_path / "release")
