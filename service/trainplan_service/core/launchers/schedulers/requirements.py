"""pip's requirements for the trainer's file."""

from trainplan_service.core.configs.writing.draft import Draft


def write(draft: Draft) -> str:
    lines = [f"{name}=={release}" if release else name for name, release in sorted(draft.requirements.items())]
    return f"# What {draft.files[0]} needs: pip install -r {draft.spec.filename}\n" + "".join(
        f"{each}\n" for each in lines
    )
