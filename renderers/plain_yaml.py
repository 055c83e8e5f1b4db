"""YAML without its surprises: `no`, `010` and `2024-13-45` stay text, and a repeated key is an error."""

import re
from typing import Any

import yaml


class _Loader(yaml.BaseLoader):
    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
            seen.add(key.value)
        return mapping


def parse_yaml(document: str | bytes) -> Any:
    """Dicts, lists, strings and None. Raises yaml.YAMLError."""
    encoded = document if isinstance(document, bytes) else document.encode(errors="replace")
    if pasted := re.search(rb"(?m)^ *([\w.]+:|-)?\xc2\xa0", encoded):
        line = encoded.count(b"\n", 0, pasted.start()) + 1
        raise yaml.YAMLError(f"line {line} has a no-break space, as text from a web page can; type a plain one")
    return yaml.load(document, _Loader)
