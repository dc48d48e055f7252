"""pip's requirements for the trainer's file, and the commands that install them."""

import shlex

from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.launchers.schedulers import REQUIREMENTS

PYTHON = "3.12"  # the oldest that every trainer's pinned release runs on
BUILT_AGAINST_TORCH = ("flash-attn", "transformer-engine[pytorch]")  # Their builds import it.


def write(draft: Draft) -> str:
    lines = [f"# What {draft.files[0]} needs, on Python {PYTHON}: {' && '.join(install_commands(draft))}"]
    if draft.launch.is_amd:
        lines.append("# Install the ROCm build of this torch first; pip's usual one is for NVIDIA's cards.")
    lines += [_requirement(name, release) for name, release in sorted(draft.requirements.items())]
    return "".join(f"{line}\n" for line in lines)


def install_commands(draft: Draft) -> list[str]:
    if REQUIREMENTS.filename not in draft.files:
        return [f"pip install -r {FILL_IN}_REQUIREMENTS_FILE"]
    if not any(name in draft.requirements for name in BUILT_AGAINST_TORCH):
        return [f"pip install -r {REQUIREMENTS.filename}"]
    torch = _requirement("torch", draft.requirements.get("torch"))
    return [
        f"pip install {shlex.quote(torch)} ninja packaging psutil setuptools wheel",
        f"pip install --no-build-isolation -r {REQUIREMENTS.filename}",
    ]


def _requirement(name: str, release: str | None) -> str:
    return f"{name}=={release}" if release else name
