"""Writes to the terminal so that a failure to write is never taken for an answer."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO

from trainplan._errors import InvalidRequestError
from trainplan.cli.text import printable


def show(text: str) -> None:
    """Prints to standard output. Characters that its encoding lacks are escaped."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        print(text, flush=True)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        _discard(sys.stdout)
    except OSError as error:
        _discard(sys.stdout)
        message = f"The output cannot be written: {error.strerror}"
        raise InvalidRequestError("INVALID_ARGUMENT", "INVALID_VALUE", message) from None


def tell(line: str) -> None:
    """Prints one line to standard error, if it can."""
    try:
        print(printable(line), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes each stream as it exits, and a second failure there would change the exit status."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
