"""The releases, and each one's tree from git."""

import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
RELEASES_FILE = Path(__file__).with_name("releases.txt")


class Release(NamedTuple):
    commit: str
    name: str


def releases():
    lines = [line for line in RELEASES_FILE.read_text().splitlines() if line.strip() and not line.startswith("#")]
    if not lines:
        raise SystemExit(f"{RELEASES_FILE} lists no release.")
    return [Release(*line.split(maxsplit=1)) for line in lines]


def export(release, folder):
    """Unpacks the release into a new folder, and returns that folder."""
    archive = subprocess.run(["git", "archive", release.commit], cwd=ROOT, capture_output=True)
    if archive.returncode != 0:
        raise SystemExit(
            f"Release {release.name} cannot be checked, as git cannot read its commit {release.commit}.\n"
            "Use a full clone; `git fetch --unshallow` completes a shallow one.\n"
            f"git said: {archive.stderr.decode().strip()}"
        )
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder
