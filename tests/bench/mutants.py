"""How many of a seeded, uniform sample of small changes to the core do the tests catch?

mutmut makes the changes. Each is tried on a copy of the working tree, in a new process, against every test file that
runs the changed statement. Tests of golden files, and tests that start a server or another process, are left out.

Usage: make mutants ARGS="--seed 2 --count 50 memory/ models/"
"""

import argparse
import ast
import contextlib
import difflib
import importlib.util
import io
import multiprocessing
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import coverage
import libcst
import pytest
from libcst.metadata import MetadataWrapper
from mutmut.mutation.file_mutation import Mutation, MutationVisitor
from mutmut.mutation.mutators import mutation_operators
from mutmut.mutation.pragma_handling import get_ignored_lines

ROOT = Path(__file__).resolve().parents[2]
CORE = Path("service/trainplan_service/core")
GENERATED = re.compile(r"generated (by|from)|do not edit", re.IGNORECASE)  # on a file's first line
PYTEST_FLAGS = ["-x", "-q", "-k", "not golden", "--ignore", "tests/service", "-p", "no:cacheprovider"]
# A test file times out when it has used this much more processor time than it did on the unchanged code.
TIMEOUT_FACTOR, TIMEOUT_MARGIN_SECONDS = 3, 10
MOST_MEMORY_BYTES = 4 * 2**30
KILLED, SURVIVED, NOT_RUN, TIMED_OUT = "killed", "survived", "survived, as no test runs it", "timed out"


@dataclass
class Candidate:
    path: Path
    module: libcst.Module
    mutation: Mutation


@dataclass
class Mutant:
    path: Path
    source: str
    statement_lines: set[int]
    diff: str

    @property
    def package(self):
        return self.path.relative_to(CORE).parts[0]


@dataclass
class Baseline:
    """One test file's run on the unchanged code."""

    test_file: str
    seconds: float
    lines_run: dict[Path, set[int]]
    failure: str | None


@dataclass
class Result:
    mutant: Mutant
    outcome: str
    test_file: str | None = None


class WholeFileVisitor(MutationVisitor):
    """mutmut passes over decorated functions, as its own runner cannot swap them. We rewrite the file, so we can."""

    def _skip_node_and_children(self, node):
        return not isinstance(node, libcst.FunctionDef) and super()._skip_node_and_children(node)


def candidates_in(path):
    source = path.read_text()
    if GENERATED.search(source.partition("\n")[0]):
        return []
    wrapper = MetadataWrapper(libcst.parse_module(source))
    visitor = WholeFileVisitor(mutation_operators, get_ignored_lines(str(path), source, wrapper, None))
    module = wrapper.visit(visitor)
    return [Candidate(path, module, mutation) for mutation in visitor.mutations]


def make_mutant(candidate):
    before = candidate.module.code
    after = candidate.module.deep_replace(candidate.mutation.original_node, candidate.mutation.mutated_node).code
    old_lines, new_lines = before.splitlines(), after.splitlines()
    diff = list(difflib.unified_diff(old_lines, new_lines, n=0, lineterm=""))
    changes = diff[3:]  # after the two file names and the first line numbers
    line = candidate.mutation.source_span.start_line
    return Mutant(
        candidate.path, after, statement_lines(before, line), "\n".join([f"{candidate.path}:{line}", *changes])
    )


def statement_lines(source, line):
    """The lines of the innermost statement around a line. Coverage may record any one of them."""
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    spans = [range(node.lineno, node.end_lineno + 1) for node in statements]
    return set(min((span for span in spans if line in span), key=len))


def run_pytest(*arguments):
    """pytest's exit status and output, from a run in this process."""

    def skip(*_, **__):
        pytest.skip("it starts another process")

    subprocess.Popen.__init__ = skip
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
        status = pytest.main([*PYTEST_FLAGS, *arguments])
    return status, output.getvalue()


def passed(status):
    return status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


def collect_test_files(_):
    status, output = run_pytest("--collect-only")
    if not passed(status):
        raise RuntimeError(f"The tests cannot be collected.\n{output}")
    return sorted({line.partition("::")[0] for line in output.splitlines() if ".py::" in line})


def run_baseline(test_file):
    """The process is new, so the lines that fill a cache or run on import count for every file that needs them."""
    tracer = coverage.Coverage(data_file=None, config_file=False, include=[f"{CORE.resolve()}/*"])
    tracer.set_option("run:disable_warnings", ["no-data-collected"])
    with tracer.collect():
        status, output = run_pytest(test_file)
    data = tracer.get_data()
    lines_run = {Path(name).relative_to(Path.cwd()): set(data.lines(name)) for name in data.measured_files()}
    return Baseline(test_file, time.process_time(), lines_run, None if passed(status) else output)


def likeliest_first(mutant, baselines):
    """The test files that run the changed statement: quick ones first, and those that are named like its file."""

    def words(path):
        return set(re.findall("[a-z]+", str(path))) - {"py", "core"}

    def cost(baseline):
        shared_words = words(baseline.test_file) & words(mutant.path.relative_to(CORE))
        return baseline.seconds / 5 ** len(shared_words)

    reaching = [each for each in baselines if each.lines_run.get(mutant.path, set()) & mutant.statement_lines]
    return sorted(reaching, key=cost)


def try_mutant(task):
    mutant, baselines = task
    if not baselines:
        return Result(mutant, NOT_RUN)
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY_BYTES, MOST_MEMORY_BYTES))
    with tempfile.TemporaryDirectory(dir=Path.cwd().parent) as folder:
        shutil.copytree("service", Path(folder, "service"))
        changed = Path(folder, mutant.path)
        changed.write_text(mutant.source)
        Path(importlib.util.cache_from_source(changed)).unlink(missing_ok=True)
        sys.path.insert(0, str(Path(folder, "service")))
        for baseline in baselines:
            outcome = run_with_timeout(baseline)
            if outcome != SURVIVED:
                return Result(mutant, outcome, baseline.test_file)
    return Result(mutant, SURVIVED)


def run_with_timeout(baseline):
    alarms = []

    def interrupt(number, _):
        alarms.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_FACTOR * baseline.seconds + TIMEOUT_MARGIN_SECONDS)
    try:
        status, _ = run_pytest(baseline.test_file)
    except KeyboardInterrupt:
        return TIMED_OUT
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if alarms:
        return TIMED_OUT
    return SURVIVED if passed(status) else KILLED


def in_new_processes(function, tasks, jobs):
    """Each task gets a fork of this process, which has never imported the core."""
    assert "trainplan_service" not in sys.modules
    with multiprocessing.get_context("fork").Pool(jobs, maxtasksperchild=1) as pool:
        yield from pool.imap_unordered(function, tasks)


def enter_copy(copy):
    """Copy every file that git does not ignore, and from now on import from the copy."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    (copy / "setup.cfg").write_text(f"[mutmut]\nsource_paths = {CORE}\n")
    os.chdir(copy)
    sys.path[:0] = [str(copy), str(copy / "client"), str(copy / "service")]
    sys.dont_write_bytecode = False
    for name in ("tests", "tests.bench"):  # these were found in the working tree
        sys.modules.pop(name, None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    importlib.import_module("trainplan.v1")  # once here, and not in every fork


def sample_mutants(options):
    paths = [path for path in sorted(CORE.rglob("*.py")) if any(part in str(path) for part in options.paths)]
    candidates = [candidate for path in paths for candidate in candidates_in(path)]
    chosen = random.Random(options.seed).sample(candidates, min(options.count, len(candidates)))
    if not chosen:
        sys.exit("There is nothing to mutate.")
    print(f"Seed {options.seed}: {len(chosen)} of {len(candidates):,} mutants.", flush=True)
    return [make_mutant(candidate) for candidate in chosen]


def passing_baselines(jobs):
    [test_files] = in_new_processes(collect_test_files, [None], jobs)
    baselines = []
    for baseline in in_new_processes(run_baseline, test_files, jobs):
        if baseline.failure:
            sys.exit(f"{baseline.failure}\n{baseline.test_file} fails on the unchanged code.")
        baselines.append(baseline)
    print(f"{len(baselines)} test files pass on the unchanged code. The slowest, with coverage on:")
    for each in sorted(baselines, key=lambda each: each.seconds, reverse=True)[:3]:
        print(f"{each.seconds:6.0f} s  {each.test_file}", flush=True)
    return baselines


def summarise(results, seconds):
    print("\nKills, by the first test file to fail:")
    for test_file, kills in Counter(each.test_file for each in results if each.outcome == KILLED).most_common():
        print(f"{kills:6}  {test_file}")
    print("\nKills, by the part of the core that was changed:")
    tried = Counter(each.mutant.package for each in results)
    killed = Counter(each.mutant.package for each in results if each.outcome == KILLED)
    for package in sorted(tried):
        print(f"{killed[package]:6} of {tried[package]:<4} {package}")
    counts = Counter(each.outcome for each in results)
    print(
        f"\nKilled {counts[KILLED]} of {len(results)} ({counts[KILLED] / len(results):.1%}) in {seconds:.0f} s; "
        f"{counts[SURVIVED] + counts[NOT_RUN]} survived and {counts[TIMED_OUT]} timed out."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", default=[""], help="mutate only files whose path contains one of these")
    parser.add_argument("--seed", type=int, default=1, help="which sample to draw (default: 1)")
    parser.add_argument("--count", type=int, default=200, help="mutants in the sample (default: 200)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at once (default: one a core)")
    options, started, results = parser.parse_args(), time.monotonic(), []
    with tempfile.TemporaryDirectory(prefix="mutants-") as folder:
        enter_copy(Path(folder, "tree").resolve())
        mutants = sample_mutants(options)
        baselines = passing_baselines(options.jobs)
        tasks = [(mutant, likeliest_first(mutant, baselines)) for mutant in mutants]
        for result in in_new_processes(try_mutant, tasks, options.jobs):
            results.append(result)
            if result.outcome != KILLED:
                print(f"\n[{len(results)}/{len(mutants)}] {result.outcome}: {result.mutant.diff}", flush=True)
    summarise(results, time.monotonic() - started)


if __name__ == "__main__":
    main()
