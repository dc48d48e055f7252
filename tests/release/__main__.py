"""`make breaking`: fails if the working tree has lost anything that a release had."""

import argparse
import tempfile
from pathlib import Path

from tests.release.compare import losses
from tests.release.history import ROOT, export, releases
from tests.release.survey import PROBES


def main():
    without_browser = [kind for kind in PROBES if kind != "page"]
    parser = argparse.ArgumentParser("python -m tests.release", description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(PROBES)}; by default, all but page")
    kinds = parser.parse_args().kinds or without_browser
    if unknown := [kind for kind in kinds if kind not in PROBES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(PROBES)}")

    status = 0
    for release in releases():
        with tempfile.TemporaryDirectory() as folder:
            comparisons = losses(export(release, Path(folder, "release")), ROOT, kinds)
        print(f"Release {release.name} ({release.commit[:7]})")
        for each in comparisons:
            print(f"  {each.title}: {len(each.lost)} of {len(each.released):,} lost")
            for fact in each.lost:
                print(f"    no longer true: {fact}")
                status = 1
    return status


if __name__ == "__main__":
    raise SystemExit(main())
