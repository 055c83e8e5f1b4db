"""Comparing the digests of inputs with those that a run, a sweep or a dataset has stored."""

from collections.abc import Mapping


def changed_inputs(stored: Mapping[str, str], digests: Mapping[str, str]) -> list[str]:
    """Their names. One that was not stored is of a newer kind: whether an input is given at all is a setting."""
    return [name for name, digest in digests.items() if stored.get(name, digest) != digest]
