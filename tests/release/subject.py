"""The tree that a survey looks at, and the ways in that its users have."""

import io
import json
import urllib.error
import urllib.request
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import NamedTuple

from tests.servers import OPENER
from trainplan.cli import main


class Outcome(NamedTuple):
    status: int  # an exit status or an HTTP status
    text: str

    @property
    def answer(self):
        """The JSON that came back. It is empty if something else did."""
        try:
            return json.loads(self.text)
        except ValueError:
            return {}

    @property
    def reason(self):
        return self._detail("reason")

    @property
    def field(self):
        """The path that a refusal names, without any index."""
        violations = self._detail("field_violations")
        return violations[0]["field"].partition("[")[0] if violations else None

    def _detail(self, key):
        return next((each[key] for each in self.answer.get("details", []) if key in each), None)


@dataclass
class Subject:
    tree: str
    url: str
    target: str
    token: str
    # The rest is the release's, whichever tree this is.
    examples: dict[str, dict]  # a request for each command
    fields: dict[str, dict[str, list[str]]]  # for each command, its fields' paths and any enum values
    listings: dict[str, dict]  # the answers of the List calls
    manual_words: list[str]

    def http(self, path, body=None, method=None, with_token=True):
        headers = {"Authorization": f"Bearer {self.token}"} if with_token else {}
        data = None if body is None else json.dumps(body).encode()
        try:
            reply = OPENER.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=60)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return Outcome(status=reply.status, text=reply.read().decode())


def run(*arguments):
    """The `trainplan` command, in this process."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
        try:
            status = main(list(arguments))
        except SystemExit as stop:
            status = stop.code
    return Outcome(status=status, text=printed.getvalue())
