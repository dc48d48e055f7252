"""The files that the command reads, as people save them, and what it does when it cannot write."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.servers import TRAINPLAN, clean_environment
from trainplan.cli import main

MEMORY = ["memory", "--sequence-length", "64"]
# For each kind of file: the command before its name, its text, and the key and value that show it was read.
FILES = {
    "request": (["batch", "--request"], "per_device_batch_size: 4\ngpu_count: 8\n", '"effective_batch_size": 32'),
    "catalog": (["gpus", "--catalog"], "gpus:\n- {name: café, memory_bytes: 8GiB}\n", json.dumps("café")),
    "check": (["check"], "base_model: gpt2\nmicro_batch_size: 3\nsequence_len: 64\n", '"per_device_batch_size": 3'),
    "model": ([*MEMORY, "--hf-config"], '{\n"model_type": "gpt2"\n}\n', '"parameter_count": 124439808'),
}
ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, data):
        Path("file").write_bytes(data)
        return main([*command, "file", "--json"]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("kind", FILES)
def test_every_unicode_encoding_and_line_ending_gives_the_same_answer(run, kind):
    command, text, expected = FILES[kind]
    clean = run(command, text.encode())
    assert expected in clean[1]
    for encoding in ENCODINGS:
        assert run(command, text.replace("\n", "\r\n").encode(encoding)) == clean, encoding


@pytest.mark.parametrize("kind", ["request", "catalog", "check"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("comment", ["# it\u2019s".encode("cp1252"), "# 学習、設定".encode("shift_jis")])
def test_a_legacy_comment_changes_no_answer(run, kind, encoding, comment):
    command, text, _ = FILES[kind]
    assert run(command, text.encode(encoding) + comment)[:2] == run(command, text.encode())[:2]


def test_a_stray_byte_in_a_value_is_never_silent(run):
    command, text, _ = FILES["catalog"]
    assert "not Unicode text on line 2" in run(command, text.encode("cp1252"))[2]
    status, _, errors = run(["batch", "--request"], b"per_device_batch_size: 1\xa0024")
    assert status == 2
    assert "per_device_batch_size is" in errors


def test_a_date_in_yaml_needs_no_quotes(run):
    text = b"instances:\n- {name: rack, gpu: h100, usd_per_hour: 2, price_date: 2026-01-31}"
    assert '"price_date": "2026-01-31"' in run(["instances", "--catalog"], text)[1]


@pytest.mark.parametrize("flag", ["--request", "--catalog"])
@pytest.mark.parametrize(
    "text",
    [
        "x: !!bool maybe",
        "x: !!int ''",
        "x: !!float [1]",
        "x: !!set 1",
        "x: !!map [1]",
        "x: !!binary é",
        "x: \x01",
        "? [1]\n: 2",
        "gpu_count: 1\ngpu_count: 2",
        pytest.param("gpu_count: 0x" + "f" * 5000, id="huge"),
        pytest.param("x: " + "[" * 1000, id="deep"),
    ],
)
def test_yaml_that_cannot_be_read_gets_status_2_and_one_line(run, flag, text):
    status, _, errors = run(["batch", flag], text.encode())
    assert (status, errors.count("\n")) == (2, 1)


def command(*arguments, variables=None, **streams):
    environment = clean_environment(**variables or {})
    return subprocess.run([*TRAINPLAN, *arguments], text=True, env=environment, timeout=60, **streams)


@pytest.mark.parametrize("arguments", [["gpus"], ["gpus", "--json"], ["gpus", "--help"], ["--version"]], ids=" ".join)
def test_a_full_disk_gets_status_2_and_one_line(arguments):
    with open("/dev/full", "w") as full:
        done = command(*arguments, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, "trainplan: The output cannot be written: No space left on device\n")


def test_a_refusal_that_cannot_be_printed_keeps_its_status():
    with open("/dev/full", "w") as full:
        assert command("batch", "--json", stdout=full, stderr=full).returncode == 2


def test_a_reader_that_has_left_does_not_change_the_verdict():
    reader, writer = os.pipe()
    os.close(reader)
    done = command(*MEMORY, "--model", "Llama-3.1-405B", "--gpu", "t4", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize("odd", ["\n", "\r", "\x1b[2J", "\x9b", "\u2028", "\u202e", "é"], ids=ascii)
def test_a_name_stays_one_cell_of_text(tmp_path, odd):
    catalog = tmp_path / "catalog.json"
    catalog.write_text(json.dumps({"replace": True, "instances": [{"name": f"a{odd}b", "gpu": "h100"}]}))
    done = command("instances", "--catalog", catalog, variables={"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert done.stdout.splitlines()[1].split()[0] == ascii(f"a{odd}b")[1:-1]


MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(24))
UNQUOTED = '{"x": ' + "1" * 120_000 + "x" + "#" * 120_000 + "\n}"


@pytest.mark.parametrize("text", [MERGES, UNQUOTED], ids=["merges", "unquoted"])
@pytest.mark.parametrize("arguments", [["check"], ["batch", "--request"]], ids=" ".join)
def test_a_file_that_its_library_would_take_minutes_over_is_refused(tmp_path, arguments, text):
    (tmp_path / "file").write_text(text)
    assert command(*arguments, tmp_path / "file", capture_output=True).returncode == 2
