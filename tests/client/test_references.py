"""What `check --server` sends, as a server receives it."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from trainplan import v1
from trainplan._schema import SERVICE
from trainplan.cli import main

UNRELATED = "users:\n- name: me\n  password: private\n  train_batch_size: 1\n"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Checks a config in the folder `jobs`. Returns the status, the requests that arrived, and standard error."""
    received = []

    def record(request, _):
        received.append(v1.CheckConfigRequest.FromString(request))
        return b""

    handlers = {"CheckConfig": grpc.unary_unary_rpc_method_handler(record)}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    (tmp_path / "jobs").mkdir()
    monkeypatch.chdir(tmp_path / "jobs")

    def check(text):
        (tmp_path / "jobs/config.yml").write_text(text)
        return (
            main(["check", "config.yml", "--server", f"127.0.0.1:{port}", "--json"]),
            received,
            capsys.readouterr().err,
        )

    yield check
    server.stop(None)


@pytest.mark.parametrize("key", ["deepspeed", "accelerate_config"])
@pytest.mark.parametrize("path", ["{folder}/other.yaml", "../other.yaml", "other.yaml", "link.json"])
def test_an_unrelated_file_is_not_sent(check, tmp_path, key, path):
    (tmp_path / "other.yaml").write_text(UNRELATED)
    (tmp_path / "jobs/link.json").symlink_to(tmp_path / "other.yaml")
    status, received, errors = check(f"base_model: gpt2\n{key}: {path.format(folder=tmp_path)}\n")
    assert (status, received) == (2, [])
    assert f"{key} names" in errors
    assert "private" not in errors


def test_a_config_json_that_is_no_models_is_not_sent(check, tmp_path):
    (tmp_path / "config.json").write_text('{"auths": {"registry": "private"}}')
    assert check("base_model: ..\n")[:2] == (2, [])


@pytest.mark.parametrize(
    "deepspeed", ['// DeepSpeed allows comments\n{"zero_optimization": {"stage": 2},}', '{"bf16": {"enabled": true}}']
)
def test_each_config_that_is_sent_is_named(check, tmp_path, deepspeed):
    files = {
        "accelerate.yaml": "distributed_type: DEEPSPEED\ndeepspeed_config: {deepspeed_config_file: zero.json}\n",
        "zero.json": deepspeed,
        "config.json": json.dumps({"model_type": "llama"}),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    _, [request], errors = check("base_model: ..\naccelerate_config: accelerate.yaml\n")
    assert [each.filename for each in request.attachments] == ["accelerate.yaml", "zero.json"]
    assert request.job.hf_config["model_type"] == "llama"
    for name in files:
        assert str(tmp_path / name) in errors
