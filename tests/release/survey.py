"""Runs probes on whichever `trainplan` is on the import path, and prints their facts as JSON.

A probe is a function that yields facts: sentences about what a user can do. It uses only what is public, so the same
probe runs on every release.
"""

import json
import sys
from pathlib import Path

import trainplan
from tests.release.probes import calls, catalogues, client, command, files, page, protos
from tests.release.subject import Subject

PROBES = {
    "protos": protos.definitions,
    "short-names": command.field_names,
    "flags": command.options,
    "variables": command.variables,
    "exit-statuses": calls.exit_statuses,
    "routes": calls.routes,
    "response-keys": calls.response_keys,
    "client-names": client.public_names,
    "client-calls": client.calls,
    "catalogues": catalogues.names,
    "files": files.saved_files,
    "page": page.links,
}

if __name__ == "__main__":
    subject = Subject(**json.load(sys.stdin))
    assert Path(trainplan.__file__).is_relative_to(subject.tree), f"{trainplan.__file__} is not in {subject.tree}"
    print(json.dumps({kind: list(PROBES[kind](subject)) for kind in sys.argv[1:]}))
