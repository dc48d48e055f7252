"""One JSON log line and one set of Prometheus samples for each call, in the gateway and in the server."""

import json
import random
import re
import sys
import time
import traceback
from contextlib import suppress
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, multiprocess

from trainplan._errors import TrainplanError

REQUEST_ID = "x-request-id"
SAFE_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
BUCKETS = 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30


def request_id(offered: Any) -> str:
    """The caller's, if it is plain enough to log and to send on."""
    return offered if isinstance(offered, str) and SAFE_ID.fullmatch(offered) else f"{random.getrandbits(64):016x}"


def _log(side: str, call_id: str, **facts: object) -> None:
    """One write for the whole line, so that the lines of several threads and processes do not mix."""
    line = {"time": round(time.time(), 3), "side": side, "request_id": call_id, **facts}
    with suppress(OSError):  # a full disk loses the line, and not the call
        sys.stderr.write(json.dumps(line) + "\n")


def log_failure(side: str, call_id: str, error: BaseException) -> TrainplanError:
    """The traceback goes to the log, and the caller gets only the request id."""
    _log(side, call_id, traceback="".join(traceback.format_exception(error)))
    message = f"The service failed. Its log has more, under the request id {call_id}."
    return TrainplanError("INTERNAL", "INTERNAL", message)


class Recorder:
    """`side` is grpc or http. A method is an RPC's name, so the labels are few."""

    def __init__(self, side: str) -> None:
        self._side = side
        calls = Counter(
            f"trainplan_{side}_requests", "Calls, by method and status.", ["method", "status"], registry=None
        )
        seconds = Histogram(
            f"trainplan_{side}_request_seconds", "Time to answer.", ["method"], buckets=BUCKETS, registry=None
        )
        self._calls = cache(calls.labels)
        self._seconds = cache(seconds.labels)

    def record(self, method: str, status: str, seconds: float, call_id: str, reason: str | None = None) -> None:
        self._calls(method, status).inc()
        self._seconds(method).observe(seconds)
        why = {"reason": reason} if reason else {}
        _log(self._side, call_id, method=method, status=status, **why, ms=round(seconds * 1000, 2))


def all_processes() -> CollectorRegistry:
    """The samples that every process of this `serve` has left in their shared folder."""
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry
