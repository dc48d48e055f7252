"""Puts the same questions to a release and to a later tree. Whatever was true of the release must still be true."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.release.history import ROOT
from tests.release.questions import questions_from
from tests.servers import Service, clean_environment

TOKEN = "release-token"


class Comparison(NamedTuple):
    title: str
    released: set[str]
    later: set[str]

    @property
    def lost(self):
        return sorted(self.released - self.later)


def losses(release_tree, later_tree, kinds):
    """One comparison for each kind of probe, and one for the release's client against the later server."""
    with serve(release_tree) as release_service:
        questions = questions_from(release_tree, release_service, TOKEN)
        released = survey(release_tree, release_service, questions, kinds)
    for kind in kinds:
        assert released[kind], f"the {kind} probe found nothing in the release, so it would guard nothing"

    with serve(later_tree) as later_service:
        later = survey(later_tree, later_service, questions, kinds)
        comparisons = [Comparison(kind, released[kind], later[kind]) for kind in kinds]
        if "client-calls" in kinds:
            mixed = survey(release_tree, later_service, questions, ["client-calls"])
            title = "client-calls, from the release's own client"
            comparisons.append(Comparison(title, released["client-calls"], mixed["client-calls"]))
    return comparisons


def import_path(tree):
    return os.pathsep.join([str(tree / "client"), str(tree / "service")])


def serve(tree):
    return Service("--workers", "1", PYTHONPATH=import_path(tree), TRAINPLAN_TOKEN=TOKEN)


def survey(tree, service, questions, kinds):
    """The facts of each kind, from a process that imports `trainplan` from the tree."""
    subject = {"tree": str(tree), "url": service.url, "target": service.target, "token": TOKEN}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-m", "tests.release.survey", *kinds],
            input=json.dumps(subject | questions),
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(folder),
            env=clean_environment(PYTHONPATH=os.pathsep.join([import_path(tree), str(ROOT)])),
            timeout=300,
        )
    if done.returncode != 0:
        raise SystemExit(f"The code in {tree} could not be surveyed; the error is above.")
    return {kind: set(facts) for kind, facts in json.loads(done.stdout).items()}
