"""Maps of difficulty and sampling, round by round, at a byte per bucket."""

import base64
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from raypipe.report.parts import Page
from raypipe.runs.folder import RunFolder

MOST_BYTES = 5_000_000
FEWEST_ROUNDS = 6  # classes are left out before there are fewer
OCTAVES = 3  # sampling is shown from an eighth of an even share to eight times it
UNKNOWN = 255


def add_maps(page: Page, run: RunFolder, config: dict[str, Any]) -> None:
    files = {int(file.stem.removeprefix("round-")): file for file in run.path.glob("steering/round-*.npz")}
    last = dict(np.load(files[max(files)])) if files else _from_checkpoint(run, config)
    if last is None:
        return
    if "operations" in last:
        names, rows = ["All digits"], list(config["classes"])
        bins = zip(last["operations"], last["bin_edges"], strict=True)
        columns, axes = [f"{name}, {low:g} to {high:g}" for name, (low, high) in bins], "transformation by digit"
    else:
        names, axes = config["classes"], "azimuth from left to right, elevation from bottom to top"
        edges = (last[f"{axis}_edges"] for axis in ("azimuth", "elevation"))
        columns, rows = ([f"{round(x, 1) + 0:g}°" for x in (edge[1:] + edge[:-1]) / 2] for edge in edges)

    def grids(values: np.ndarray) -> np.ndarray:
        return values.T[None] if "operations" in last else values

    each = 2 * len(columns) * len(rows)
    count = min(len(files), max(FEWEST_ROUNDS, MOST_BYTES // (each * len(names))))
    numbers = np.array(sorted(files), int)[np.linspace(0, len(files) - 1, count).round().astype(int)].tolist()
    hardest = np.argsort(-np.nan_to_num(grids(last["difficulty"])).mean(axis=(1, 2)), kind="stable")
    shown = hardest[: MOST_BYTES // (each * max(count, 1))]

    def packed(name: str, stored: Any) -> dict[str, str]:
        favour = np.log2(np.maximum(stored["probabilities"] * stored["probabilities"].size, 1e-9))
        layers = {"difficulty": stored["difficulty"], "sampling": (favour / OCTAVES + 1) / 2}
        return {"name": name} | {key: _bytes(grids(values)[shown]) for key, values in layers.items()}

    rounds = [packed(f"Round {number}", dict(np.load(files[number]))) for number in numbers]
    text = f"How hard each bucket was in a round, and how often it is drawn after it: {axes}. Hardest class first."
    if len(shown) < len(names) or count < len(files):
        text += f" The page holds {len(shown):,} of {len(names):,} classes and {count} of {len(files)} rounds."
    data = {"names": [names[place] for place in shown], "columns": columns, "rows": rows, "octaves": OCTAVES}
    page.add("maps", "Steering", text, data=data | {"rounds": rounds or [packed("Latest checkpoint", last)]})


def _from_checkpoint(run: RunFolder, config: dict[str, Any]) -> dict[str, np.ndarray] | None:
    """Earlier runs kept no steering files."""
    if config["task"] != "pose" or not run.checkpoints():
        return None
    from raypipe.pose.buckets import BucketGrid

    grid = BucketGrid.model_validate(config["settings"]["buckets"])
    state, shape = load_file(run.checkpoints()[-1] / "sampler.safetensors"), (-1, grid.azimuths, grid.elevations)
    maps = {
        "difficulty": state["difficulty"].reshape(shape),
        "probabilities": state["probabilities"][-1].reshape(shape),
    }
    return maps | dict(zip(("azimuth_edges", "elevation_edges"), grid.edges(), strict=True))


def _bytes(shares: np.ndarray) -> str:
    levels = np.nan_to_num(np.rint(shares.clip(0, 1) * (UNKNOWN - 1)), nan=UNKNOWN).astype(np.uint8)
    return base64.b64encode(levels.tobytes()).decode()
