"""The names in the catalogues. Each must still be listed, or still be taken where a request names it."""

TINY_JOB = {"parameter_count": 100_000_000, "sequence_length": 64}


def names(subject):
    released = {kind: listing[kind] for kind, listing in subject.listings.items()}

    def accepts(command, request):
        return subject.http(f"/v1/{command}", request).status == 200

    def accepts_model(job):
        """A vision model takes no sequence length."""
        jobs = [job | {"sequence_length": 64}, job]
        return any(accepts("throughput", {"job": each, "layout": {"gpu": "h100"}}) for each in jobs)

    for kind in released:
        for row in subject.http(f"/v1/{kind}").answer.get(kind, []):
            yield f"/v1/{kind} lists {row['name']}"
    for name in names_and_aliases(released["gpus"]):
        if accepts("memory", {"job": TINY_JOB, "layout": {"gpu": name}}):
            yield f"layout.gpu takes {name}"
    for name in names_and_aliases(released["models"]):
        if accepts_model({"model": name}):
            yield f"job.model takes {name}"
    for name in names_and_aliases(released["presets"]):
        if accepts("batch", {"preset": name}):
            yield f"preset takes {name}"
    for name in {row["provider"] for row in released["instances"]}:
        plan = {"job": TINY_JOB, "run": {"max_steps": 10}, "target_batch_size": 8, "max_gpu_count": 8}
        if accepts("plan", plan | {"providers": [name]}):
            yield f"providers takes {name}"
    for word in subject.manual_words:
        # Some families have no default for a dimension, so it is enough that the name itself is not refused.
        outcome = subject.http("/v1/memory", {"job": {"hf_config": {"model_type": word}, "sequence_length": 64}})
        if outcome.field != "job.hf_config.model_type":
            yield f"hf_config.model_type takes {word}"


def names_and_aliases(rows):
    return [name for row in rows for name in (row["name"], *row.get("aliases", []))]
