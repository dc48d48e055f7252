"""proto/ under the tools that its users have."""

import shutil

import pytest

from tests.integration.tools import ROOT, run
from tests.release.history import export, releases


def test_plain_protoc_needs_no_other_includes(tmp_path):
    protos = sorted((ROOT / "proto").rglob("*.proto"))
    done = run("protoc", "--fatal_warnings", f"-I{ROOT / 'proto'}", f"--cpp_out={tmp_path}", *protos)
    assert not done.stderr
    assert len(list(tmp_path.rglob("*.pb.h"))) == len(protos)


@pytest.mark.parametrize("check", ["lint", "format --diff --exit-code"])
def test_buf_finds_nothing(check):
    assert not run("buf", *check.split(), "proto").stdout


@pytest.mark.parametrize("release", releases(), ids=lambda release: release.name)
def test_buf_finds_no_break_since_a_release(release, tmp_path):
    released = export(release, tmp_path / "release")
    assert not run("buf", "breaking", "proto", "--against", released / "proto").stdout


def test_buf_catches_a_renumbered_field(tmp_path):
    released, changed = (export(releases()[0], tmp_path / name) for name in ("release", "changed"))
    proto = changed / "proto/trainplan/v1/plan.proto"
    proto.write_text(proto.read_text().replace("budget_usd = 5;", "budget_usd = 55;"))
    shutil.copy(ROOT / "proto/buf.yaml", changed / "proto")
    output = run("buf", "breaking", "proto", "--against", released / "proto", cwd=changed, status=100).stdout
    assert 'with name "budget_usd" on message "PlanRunRequest" was deleted' in output
