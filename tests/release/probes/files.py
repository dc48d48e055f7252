"""The files that people keep: catalogues for --catalog, and requests for --request."""

import json
from pathlib import Path

import yaml

from tests.release.subject import run

SAMPLES = Path(__file__).parents[1] / "files"
# As editors and shells save text. A letter outside ASCII is only ever in a comment.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def saved_files(subject):
    yield from saved_listings(subject)
    for sample in sorted(SAMPLES.glob("catalog*")):
        for title, path in saved_copies(sample):
            for kind in ("gpus", "instances", "models"):
                rows = run(kind, "--catalog", path, "--json").answer.get(kind, [])
                yield from (f"--catalog {title} adds {row['name']} to {kind}" for row in rows if is_ours(row))
    for sample in sorted(SAMPLES.glob("request*")):
        for title, path in saved_copies(sample):
            answer = run("batch", "--request", path, "--json").answer
            if "schedule" in answer:
                batch, steps = answer.get("effective_batch_size"), answer["schedule"].get("total_steps")
                yield f"--request {title} gives {steps} steps of {batch} examples"


def saved_listings(subject):
    """A List call's answer is a catalogue file, as it stands or in YAML, alone or over the built-in rows."""
    for kind in ("gpus", "instances", "models"):
        listing = subject.listings[kind]
        texts = {
            f"{kind}.json": json.dumps(listing),
            f"{kind}-replace.json": json.dumps(listing | {"replace": True}),
            f"{kind}.yaml": yaml.dump(listing, Dumper=yaml.CSafeDumper),
        }
        for name, text in texts.items():
            Path(name).write_text(text)
            if run(kind, "--catalog", name, "--json").status == 0:
                yield f"--catalog opens the release's own list as {name}"


def saved_copies(sample):
    for encoding in ENCODINGS:
        newline = "\n" if encoding == "utf-8" else "\r\n"
        Path(sample.name).write_text(sample.read_text(encoding="utf-8"), encoding=encoding, newline=newline)
        yield f"{sample.name} in {encoding}", sample.name


def is_ours(row):
    """The samples' rows all have acme in their names."""
    return "acme" in row["name"]
