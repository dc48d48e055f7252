"""Faults, on real processes. The generous waits here are limits of patience; `make bench` has the timings."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.servers import Service, free_port, wait_for

BATCH = {"per_device_batch_size": 4}
PLAN = {
    "job": {"model": "Llama-3.1-8B", "sequence_length": 2048},
    "run": {"dataset_examples": 9000},
    "target_batch_size": 64,
}


def family(service):
    return psutil.Process(service.process.pid).children(recursive=True)


def all_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return wait_for(lambda: all(map(is_gone, processes)))


def test_the_gateway_without_its_server_and_after_its_return():
    port = free_port()
    with Service("--only", "http", "--workers", "1", "--backend", f"127.0.0.1:{port}") as gateway:
        for _ in range(2):
            status, error, headers = gateway.http("/v1/batch", BATCH)
            assert (status, error["code"], headers["Retry-After"]) == (503, 14, "1")
            assert "127.0.0.1" not in str(error)
            assert (gateway.http("/readyz")[0], gateway.http("/healthz")[0]) == (503, 200)
            with Service("--only", "grpc", grpc_port=port) as server:
                wait_for(lambda: gateway.http("/readyz")[0] == 200)
                assert gateway.http("/v1/batch", BATCH)[0] == 200
                server.process.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_group_lets_calls_in_flight_finish(number):
    with Service("--workers", "1") as service, ThreadPoolExecutor() as pool:
        children, server = family(service), next(each for each in family(service) if each.cmdline()[-1] == "grpc")
        idle = server.cpu_times().user
        slow = pool.submit(service.http, "/v1/bulk", {"requests": [{"plan": PLAN}] * 120})
        wait_for(lambda: server.cpu_times().user > idle + 0.1)
        os.killpg(service.process.pid, number)
        status, answer, _ = slow.result()
        assert (status, len(answer["results"])) == (200, 120)
        assert service.process.wait(60) == 0
        assert all_gone(children)


def test_readiness_fails_while_the_gateway_drains():
    with Service("--drain-seconds", "2") as service:
        service.process.terminate()
        wait_for(lambda: service.http("/readyz")[0] == 503)
        assert service.http("/v1/batch", BATCH)[0] == 200
        assert service.process.wait(60) == 0


@pytest.mark.parametrize("side", ["grpc", "http"])
def test_a_taken_port_stops_the_start(side):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        with Service(**{f"{side}_port": port}, wait=False) as service:
            assert service.process.wait(60) == 2
            assert f"--{side}-port is {port}" in service.log
            assert "already in use" in service.log


def test_a_bad_catalogue_stops_the_start(tmp_path):
    (tmp_path / "gpus.json").write_text('{"gpus": [{"name": "x1"}]}')
    with Service(wait=False, TRAINPLAN_CATALOG=str(tmp_path / "gpus.json")) as service:
        assert service.process.wait(60) == 2
        assert "gpus[0].memory_bytes" in service.log


@pytest.mark.parametrize("victim", ["grpc", "http", "parent"])
def test_when_one_process_is_killed_none_is_left(victim):
    with Service() as service:
        parent, children = psutil.Process(service.process.pid), family(service)
        (
            parent if victim == "parent" else next(each for each in parent.children() if each.cmdline()[-1] == victim)
        ).kill()
        assert service.process.wait(60) != 0
        assert all_gone(children)


def test_killing_one_of_two_servers_under_load_loses_no_call():
    with (
        Service("--only", "grpc") as first,
        Service("--only", "grpc") as second,
        Service("--only", "http", "--backend", f"{first.target},{second.target}") as gateway,
        ThreadPoolExecutor() as pool,
    ):
        done, statuses = threading.Event(), []

        def keep_calling():
            while not done.is_set() and len(statuses) < 20_000:
                statuses.append(gateway.http("/v1/batch", BATCH)[0])

        callers = [pool.submit(keep_calling) for _ in range(6)]
        try:
            wait_for(lambda: min(each.log.count("ComputeBatch") for each in (first, second)) > 30)
            first.process.kill()
            before = len(statuses)
            wait_for(lambda: len(statuses) > before + 150)
        finally:
            done.set()
        assert [each.exception() for each in callers] == [None] * 6
        assert set(statuses) == {200}


def test_calls_move_away_from_a_frozen_server_and_return_when_it_thaws():
    with (
        Service("--only", "grpc") as first,
        Service("--only", "grpc") as second,
        Service("--only", "http", "--workers", "1", "--backend", f"{first.target},{second.target}") as gateway,
    ):

        def the_first_answers():
            before = first.log.count("ComputeBatch")
            assert gateway.http("/v1/batch", BATCH)[0] == 200
            return first.log.count("ComputeBatch") > before

        wait_for(the_first_answers)
        first.process.send_signal(signal.SIGSTOP)
        try:
            assert [gateway.http("/v1/batch", BATCH)[0] for _ in range(10)] == [200] * 10
            assert gateway.http("/readyz")[0] == 200
        finally:
            first.process.send_signal(signal.SIGCONT)
        wait_for(the_first_answers)
