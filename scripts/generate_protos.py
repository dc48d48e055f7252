"""Generates client/trainplan/v1 and the core's schema/ from proto/. Run it with `make proto`, which pins protoc."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

PACKAGE = Path("client/trainplan/v1")
DESCRIPTORS = PACKAGE / "descriptors.binpb"  # keeps the comments, for --help and OpenAPI


def main() -> None:
    generate_client()
    export_names()
    generate_schema()


def generate_client() -> None:
    shutil.rmtree(PACKAGE, ignore_errors=True)
    PACKAGE.mkdir()
    protos = sorted(map(str, Path("proto").rglob("*.proto")))
    protoc(
        "--python_out=client",
        "--pyi_out=client",
        f"--descriptor_set_out={DESCRIPTORS}",
        "--include_source_info",
        *protos,
    )
    protoc("--grpc_python_out=client", "proto/trainplan/v1/planner_service.proto")


def export_names() -> None:
    lines = ['"""Generated from proto/. Do not edit. Every message and enum of trainplan.v1."""', ""]
    for file in FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
        names = [each.name for each in file.message_type] + [each.name for each in file.enum_type]
        lines += [f"from .{Path(file.name).stem}_pb2 import {name} as {name}" for name in names]
    (PACKAGE / "__init__.py").write_text("\n".join(lines) + "\n")


def generate_schema() -> None:
    """It runs in a process of its own, which imports the client that was just generated."""
    command = [sys.executable, "scripts/generate_schema.py"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": "client"})


def protoc(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", "-Iproto", *arguments], check=True)


if __name__ == "__main__":
    main()
