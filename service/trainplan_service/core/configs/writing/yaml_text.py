"""YAML as people write it: in the order given, with no aliases, and with scripts as blocks."""

from typing import Any

NULL = object()  # This is written as null, for a key that must be there.


def to_yaml(tree: dict[str, Any]) -> str:
    """Keys whose value is None are left out."""
    import yaml  # The default format does not need it, and importing it takes 20 ms.

    class Dumper(yaml.SafeDumper):
        def represent_str(self, data: str) -> yaml.ScalarNode:
            return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)

        def ignore_aliases(self, data: object) -> bool:
            return True

    Dumper.add_representer(str, Dumper.represent_str)
    Dumper.add_representer(object, Dumper.represent_none)
    return yaml.dump(_without_none(tree), Dumper=Dumper, sort_keys=False, width=2**16)


def _without_none(tree: dict[str, Any]) -> dict[str, Any]:
    return {key: _without_none(each) if type(each) is dict else each for key, each in tree.items() if each is not None}
