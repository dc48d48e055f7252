"""What to ask about. It all comes from the release's own OpenAPI document, catalogues and manual."""

import re

CATALOGUES = ["gpus", "instances", "models", "presets"]


def questions_from(tree, service, token):
    def get(path):
        status, answer, _ = service.http(path, headers={"Authorization": f"Bearer {token}"})
        assert status == 200, answer
        return answer

    document = get("/openapi.json")
    schemas = document["components"]["schemas"]
    bodies = {
        route.removeprefix("/v1/"): operations["post"]["requestBody"]["content"]["application/json"]
        for route, operations in document["paths"].items()
    }
    manual = "\n".join(page.read_text() for page in tree.glob("docs/*.md"))
    return {
        "examples": {command: body["example"] for command, body in bodies.items()},
        "fields": {command: dict(fields_of(body["schema"], schemas)) for command, body in bodies.items()},
        "listings": {name: get(f"/v1/{name}") for name in CATALOGUES},
        # No call lists the model families, but tests/test_docs.py makes the manual name each one.
        "manual_words": sorted(set(re.findall(r"`([a-z][a-z0-9_-]*)`", manual))),
    }


def fields_of(message, schemas, prefix=""):
    """Each field's dotted path, with the short names of its values if it is an enum."""
    for name, field in followed(message, schemas)["properties"].items():
        if "properties" in followed(field, schemas):
            yield from fields_of(field, schemas, f"{prefix}{name}.")
        else:
            yield prefix + name, short_values(followed(field.get("items", field), schemas))


def followed(schema, schemas):
    return schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def short_values(schema):
    if "enum" not in schema:
        return []
    unspecified, *values = schema["enum"]
    prefix = unspecified.removesuffix("UNSPECIFIED")
    return [value.removeprefix(prefix).lower() for value in values]
