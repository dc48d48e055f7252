"""Takes threads back from silent callers.

grpcio gives each call a thread before its message has come, and has no limit on the wait. So every handler is
registered as taking a stream, which on the wire is the same as a unary request, and waits for its message here.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import grpc

T = TypeVar("T")

MESSAGE_SECONDS = 5.0
CROWDED_SECONDS = 0.25  # the patience that is left once a crowd is waiting
SWEEP_SECONDS = 0.1


class _Wait(NamedTuple):
    since: float
    allowed_seconds: float


class StalledCalls:
    def __init__(self, crowd: int) -> None:
        self._crowd = crowd
        self._waiting: dict[grpc.ServicerContext, _Wait] = {}
        threading.Thread(target=self._cancel_stalled, daemon=True).start()

    def receive(self, messages: Iterator[T], context: grpc.ServicerContext) -> T | None:
        """The call's one message, or None if it ends without one. Raises grpc.RpcError if it is cancelled."""
        self._waiting[context] = _Wait(time.monotonic(), MESSAGE_SECONDS)  # as below, but quicker on every call
        try:
            return next(messages, None)
        finally:
            del self._waiting[context]

    @contextmanager
    def waiting_on_caller(self, context: grpc.ServicerContext, allowed_seconds: float) -> Iterator[None]:
        self._waiting[context] = _Wait(time.monotonic(), allowed_seconds)
        try:
            yield
        finally:
            del self._waiting[context]

    def _cancel_stalled(self) -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            waiting = self._waiting.copy()
            now = time.monotonic()
            for context, wait in waiting.items():
                patience = CROWDED_SECONDS if len(waiting) > self._crowd else wait.allowed_seconds
                if now - wait.since > patience:
                    context.cancel()
