"""The HTTP caller of the request in hand: reads its body, and stops the work when it hangs up or time runs out."""

import socket
import time
from typing import Any

import gevent
import grpc
from flask import request

from trainplan._errors import DeadlineExceededError, TrainplanError, from_rpc_error, refusal
from trainplan._schema import LARGEST_MESSAGE_BYTES

BODY_SECONDS = 10
CHUNK_BYTES = 2**16
TURN_SECONDS = 0.005  # how long one request's conversion keeps its worker from the others
PAUSE_SECONDS = 0.0001  # above zero, or gevent would not look at the other sockets
POLL_SECONDS = 0.1


def read_body() -> bytes:
    """Reads with a limit of its own, as Flask silently cuts a chunked body short."""
    data = bytearray()
    with gevent.Timeout(BODY_SECONDS, refusal("BODY_TIMEOUT", "", f"did not arrive within {BODY_SECONDS} seconds")):
        try:
            while max(len(data), request.content_length or 0) <= LARGEST_MESSAGE_BYTES:
                if not (chunk := request.stream.read(CHUNK_BYTES)):
                    return bytes(data)
                data += chunk
        except TrainplanError:
            raise
        except Exception:  # gunicorn has an exception for each way to break chunked encoding
            raise refusal("MALFORMED", "", "has a body that is cut off or wrongly encoded") from None
    raise refusal("BODY_TOO_LARGE", "", f"is over the limit of {LARGEST_MESSAGE_BYTES:,} bytes")


class Caller:
    """Make it once the body has been read."""

    def __init__(self, most_seconds: float) -> None:
        self._socket: socket.socket = request.environ["gunicorn.socket"]
        now = time.monotonic()
        self._deadline = now + most_seconds
        self._turn_ends = now + TURN_SECONDS

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check_interrupt(self) -> None:
        """A long conversion calls this. It lets the worker's other requests run, and raises to stop this one."""
        if time.monotonic() > self._turn_ends:
            gevent.sleep(PAUSE_SECONDS)
            self._stop_if_unwanted()
            self._turn_ends = time.monotonic() + TURN_SECONDS

    def wait_for(self, call: Any) -> Any:
        """The response of a gRPC future. If the caller hangs up first, the call is cancelled."""
        try:
            while True:
                try:
                    return call.result(POLL_SECONDS)
                except grpc.FutureTimeoutError:
                    self._stop_if_unwanted()
        except grpc.RpcError as error:
            raise from_rpc_error(error) from error
        finally:
            call.cancel()  # which does nothing to a call that has ended

    def _stop_if_unwanted(self) -> None:
        if self.seconds_left() <= 0:
            message = "The call did not finish within its deadline."
            raise DeadlineExceededError("DEADLINE_EXCEEDED", "DEADLINE_EXCEEDED", message)
        if self._has_hung_up():
            raise TrainplanError("CANCELLED", "CANCELLED", "The caller closed its connection.")

    def _has_hung_up(self) -> bool:
        timeout = self._socket.gettimeout()
        self._socket.settimeout(0)
        try:
            return self._socket.recv(1, socket.MSG_PEEK) == b""
        except BlockingIOError:  # open, with nothing to read
            return False
        except OSError:
            return True
        finally:
            self._socket.settimeout(timeout)
