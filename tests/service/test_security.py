"""The token, TLS, and what an error or a log gives away."""

import grpc
import psutil
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.servers import Service
from trainplan import Client, UnauthenticatedError, UnavailableError
from trainplan_service.settings import read_settings
from trainplan_service.telemetry import log_failure

BATCH, TOKEN = {"per_device_batch_size": 4}, "s3cret-token"


def test_loopback_is_the_default_and_a_flag_wins_over_its_variable(monkeypatch):
    monkeypatch.setenv("TRAINPLAN_HTTP_PORT", "1")
    monkeypatch.setenv("TRAINPLAN_GRPC_PORT", "2")
    settings = read_settings(["--http-port", "3"])
    assert (settings.host, settings.grpc_port, settings.http_port) == ("127.0.0.1", 2, 3)


def test_the_token_guards_both_ports_but_not_the_probes():
    with Service(TRAINPLAN_TOKEN=TOKEN) as service, grpc.insecure_channel(service.target) as channel:
        for header, wanted in (
            ("", 401),
            ("Bearer wrong", 401),
            (f"Basic {TOKEN}", 401),
            ("Bearer \xe9", 401),
            (f"bearer {TOKEN}", 200),
        ):
            statuses = [
                service.http(path, headers={"Authorization": header})[0] for path in ("/v1/presets", "/metrics")
            ]
            assert statuses == [wanted] * 2
        assert [service.http(path)[0] for path in ("/healthz", "/readyz", "/")] == [200] * 3
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        for token in (None, "wrong"):
            with Client(service.target, token=token) as client, pytest.raises(UnauthenticatedError):
                client.compute_batch(BATCH)
        with Client(service.target, token=TOKEN) as client:
            assert client.compute_batch(BATCH).effective_batch_size == 4
        with pytest.raises(grpc.RpcError) as refused:
            ProtoReflectionDescriptorDatabase(channel).get_services()
        assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
        commands = [each.cmdline() for each in psutil.Process(service.process.pid).children(recursive=True)]
        assert TOKEN not in service.log + str(commands)


def test_tls_for_grpc_and_for_the_gateways_channel(tmp_path):
    authority = trustme.CA()
    issued, files = authority.issue_cert("planner.test"), {name: str(tmp_path / name) for name in ("ca", "cert", "key")}
    for name, pem in (("ca", authority.cert_pem), ("cert", issued.cert_chain_pems[0]), ("key", issued.private_key_pem)):
        pem.write_to_path(files[name])
    with Service(
        *(f"--tls-{name}={path}" for name, path in files.items()), "--tls-server-name=planner.test"
    ) as service:
        assert service.http("/v1/batch", BATCH)[0] == 200
        with Client(service.target, tls_ca=files["ca"], tls_server_name="planner.test") as client:
            assert client.compute_batch(BATCH).effective_batch_size == 4
        with Client(service.target) as client, pytest.raises(UnavailableError):
            client.compute_batch(BATCH)


def test_an_unexpected_failure_goes_to_the_log_and_not_to_the_caller(capsys):
    failure = log_failure("grpc", "id-1", KeyError("inner detail"))
    assert "inner detail" in capsys.readouterr().err
    assert "inner detail" not in failure.message
    assert "id-1" in failure.message


@pytest.mark.parametrize("token", [" ", "\n", "caf\xe9"], ids=ascii)
def test_a_token_that_cannot_be_used_stops_the_start(token):
    with Service(wait=False, TRAINPLAN_TOKEN=token) as service:
        assert service.process.wait(60) == 2
        assert service.log.startswith("trainplan: TRAINPLAN_TOKEN")


@pytest.mark.parametrize(
    ("flag", "wrong"),
    [("ca", "notes"), ("ca", "key"), ("ca", "missing"), ("cert", "notes"), ("key", "notes"), ("key", "other_key")],
)
def test_a_tls_file_of_the_wrong_kind_stops_the_start(tmp_path, flag, wrong):
    authority = trustme.CA()
    issued = authority.issue_cert("planner.test")
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.private_key_pem.write_to_path(tmp_path / "other_key")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    (tmp_path / "notes").write_text("no certificate")
    files = {"ca": "ca", "cert": "cert", "key": "key"} | {flag: wrong}
    with Service(*(f"--tls-{name}={tmp_path / file}" for name, file in files.items()), wait=False) as service:
        assert service.process.wait(60) == 2
        assert service.log.startswith(f"trainplan: --tls-{flag} is")
