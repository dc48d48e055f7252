"""Runs the gateway under gunicorn until SIGTERM or Ctrl-C.

gevent workers hold any number of slow callers. Neither grpc nor Flask is imported until a worker has been forked.
"""

import mmap
import time
from math import ceil
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter

from trainplan_service.settings import Settings

GRPC_THREADS = 128  # under gevent, gRPC waits on these: one for all of the calls, and one for each probe
LONGEST_REQUEST_LINE = 8190  # the most that gunicorn allows


class Gateway(BaseApplication):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.draining = mmap.mmap(-1, 1)  # a flag that the workers share
        super().__init__()

    def load_config(self) -> None:
        for name, value in {
            "bind": self.settings.address(self.settings.http_port),
            "workers": self.settings.workers,
            "worker_class": "gevent",
            "keepalive": 5,  # also the time that a caller has to send its headers
            "graceful_timeout": ceil(self.settings.timeout_seconds) + 1,
            "limit_request_line": LONGEST_REQUEST_LINE,
            "control_socket_disable": True,
            "loglevel": "warning",
        }.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        import gevent
        from grpc.experimental.gevent import init_gevent

        from trainplan_service.gateway.app import create_app

        gevent.get_hub().threadpool.maxsize = GRPC_THREADS
        init_gevent()
        return create_app(self.settings, lambda: bool(self.draining[0]))


class DrainingArbiter(Arbiter):
    """Fails the readiness probe for a while before it stops, and lets calls finish on Ctrl-C too."""

    app: Gateway

    def handle_term(self) -> Any:
        self.app.draining[0] = 1
        time.sleep(self.app.settings.drain_seconds)
        super().handle_term()

    handle_int = handle_term


def run(settings: Settings) -> int:
    DrainingArbiter(Gateway(settings)).run()
    return 0
