"""The arms of a comparison: a name, and the settings that make it differ."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from raypipe.settings import Overlay, flatten, merge, parse_assignments, read_yaml
from renderers.errors import InputError

PAIRED = ("seed", "training.samples", "test")
POLICY, RULE = "sampler.policy", ("sampler.alpha", "sampler.beta")
BUILT_IN: dict[str, Overlay] = {
    "uniform": {"sampler.policy": "uniform"},
    "prior-at-prediction": {"sampler.policy": "uniform", "head.prior_at_prediction": True},
    "prior": {"sampler.policy": "prior"},
    "published": {"sampler.policy": "published"},
    "adaptive": {"sampler.policy": "adaptive"},
}


def parse_arms(specs: Sequence[str]) -> dict[str, Overlay]:
    """Each is a built-in arm, or `NAME: WORD ...`, where a word is a built-in arm, a YAML file or key=value."""
    arms: dict[str, Overlay] = {}
    for spec in specs:
        name, colon, rest = (part.strip() for part in spec.partition(":"))
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,59}", name):
            raise InputError(
                f"--arm {spec}: start with a name of letters, digits and hyphens, as in 'NAME: key=value'."
            )
        if name.casefold() in map(str.casefold, arms):
            raise InputError(f"Two arms are named {name}. Give each its own name.")
        try:
            words = shlex.split(rest) if colon else [name]
        except ValueError as error:
            raise InputError(f"--arm {spec}: {error}.") from error
        arms[name] = {}
        for word in words:
            change = _overlay(spec, word)
            arms[name] = merge(without_rule(arms[name], change), change)
    return arms


def without_rule(overlay: Overlay, change: Overlay, keys: Sequence[str] = RULE) -> Overlay:
    """The overlay, less these keys if `change` replaces the policy that they were chosen for."""
    flat, policy = dict(flatten(overlay)), dict(flatten(change)).get(POLICY)
    replaced = policy is not None and flat.get(POLICY, policy) != policy
    return {key: value for key, value in flat.items() if not (replaced and key in keys)}


def _overlay(spec: str, word: str) -> Overlay:
    if "=" in word:
        return parse_assignments([word])
    if word.endswith((".yaml", ".yml")):
        whole = flatten(read_yaml(Path(word).expanduser()))  # such as a sweep's best.yaml
        return {key: value for key, value in whole if key not in PAIRED}
    if word not in BUILT_IN:
        raise InputError(
            f"--arm {spec}: there is no arm {word!r}. Choose from {', '.join(BUILT_IN)}, "
            "or define one as 'NAME: key=value ...'."
        )
    return BUILT_IN[word]
