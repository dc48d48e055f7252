"""`trainplan serve`: both servers under one parent, or one of them in this process."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from importlib import import_module

from trainplan._errors import TrainplanError, refusal
from trainplan_service.settings import Settings, flag_of, read_settings

MODULES = {"grpc": "trainplan_service.server.main", "http": "trainplan_service.gateway.main"}
METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
POLL_SECONDS = 0.05


def serve(arguments: list[str]) -> int:
    settings = read_settings(arguments)
    ports = [f"{settings.only}_port"] if settings.only else ["grpc_port", "http_port"]
    if settings.metrics_port:
        ports.append("metrics_port")
    _check_ports(settings, ports)
    if not settings.token and settings.host not in ("localhost", "::1") and not settings.host.startswith("127."):
        _say(f"listening on {settings.host} with no token; set TRAINPLAN_TOKEN unless the network is trusted")
    os.environ[METRICS_FOLDER] = tempfile.mkdtemp(prefix="trainplan-")
    parent = os.getpid()
    try:
        if settings.only:
            threading.Thread(target=_announce_when_listening, args=(settings,), daemon=True).start()
            return _run(settings.only, settings)
        return _supervise(settings)
    finally:
        if os.getpid() == parent:  # gunicorn's workers leave through here too
            shutil.rmtree(os.environ[METRICS_FOLDER], ignore_errors=True)


def _say(message: str) -> None:
    print(f"trainplan: {message}", file=sys.stderr, flush=True)


def _run(side: str, settings: Settings) -> int:
    return int(import_module(MODULES[side]).run(settings))


def _check_ports(settings: Settings, names: list[str]) -> None:
    """Refuse a taken port before anything starts, and turn 0 into a free one."""
    with ExitStack() as held:  # until all are chosen, so that no two get the same free port
        for name in names:
            listener = held.enter_context(_bind(settings, name))
            setattr(settings, name, listener.getsockname()[1])


def _bind(settings: Settings, name: str) -> socket.socket:
    port = getattr(settings, name)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, port), family=family)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0  # negative when the name does not resolve
        cause = os.strerror(number) if number > 0 else "unknown --host"
        problem = f"is {port}, but {settings.address(port)} cannot be bound: {cause}"
        raise refusal("INVALID_VALUE", flag_of(name), problem) from None


def _listens(settings: Settings, side: str) -> bool:
    with suppress(OSError), socket.create_connection((settings.local_host, getattr(settings, f"{side}_port")), 1):
        return True
    return False


def _announce(settings: Settings) -> None:
    places = {
        "grpc": f"gRPC on {settings.address(settings.grpc_port)}",
        "http": f"http://{settings.address(settings.http_port)}",
    }
    _say("serving " + (places[settings.only] if settings.only else " and ".join(places.values())))


def _announce_when_listening(settings: Settings) -> None:
    while not _listens(settings, settings.only or ""):
        time.sleep(POLL_SECONDS)
    _announce(settings)


def _supervise(settings: Settings) -> int:
    """Start gRPC, then the gateway, and stop them in the other order. If either ends, so does the other."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    children: dict[str, subprocess.Popen[bytes]] = {}

    def all_alive() -> bool:
        return not stopping.wait(POLL_SECONDS) and all(child.poll() is None for child in children.values())

    def start_each() -> bool:
        for side in MODULES:
            children[side] = _start(side, settings)
            while not _listens(settings, side):
                if not all_alive():
                    return False
        return True

    try:
        if start_each():
            _announce(settings)
            while all_alive():
                pass
        for side, child in children.items():
            if not stopping.is_set() and child.poll() is not None:
                _say(f"the {side} server ended with status {child.returncode}, so the service stopped")
                return max(child.returncode, 1)
        return 0
    finally:
        for child in reversed(children.values()):
            _stop(child, settings.timeout_seconds + settings.drain_seconds + 5)


def _start(side: str, settings: Settings) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches only the parent. Its input closes when the parent is gone."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __spec__.name, side], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
    )
    if child.stdin:
        child.stdin.write(json.dumps(asdict(settings)).encode() + b"\n")
    return child


def _stop(child: subprocess.Popen[bytes], seconds: float) -> None:
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)  # any workers that it left behind
    child.wait()


def _child(side: str) -> int:
    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    settings = Settings(**json.loads(sys.stdin.readline()))
    threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        return _run(side, settings)
    except TrainplanError as error:
        _say(error.message)
        return 2


if __name__ == "__main__":
    sys.exit(_child(sys.argv[1]))
