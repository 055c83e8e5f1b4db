"""A study's results as pictures."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from renderers.storage import atomic_write

Results = dict[str, Any]
STATE_STYLES = {"finished": {"color": "C0"}, "stopped": {"color": "grey"}, "failed": {"color": "C3"}}
MARKERS = "osD^vPX"


def draw_curves(results: Results, file: Path) -> None:
    figure, panels = _panels(len(results["metrics"]))
    for panel, (name, metric) in zip(panels, results["metrics"].items(), strict=True):
        for arm, points, style in _arms(results):
            _draw_estimates(panel, [x["renders"] for x in points], [x["scores"][name] for x in points], arm, style)
        panel.axhline(metric["level"], color="grey", linestyle=":", label="level to reach")
        _label(panel, metric, [x["samples"] for x in points], "renders, with probes")
    _finish_comparison(figure, results, "Scores", file)


def draw_differences(results: Results, file: Path) -> None:
    figure, panels = _panels(len(results["metrics"]))
    for panel, (name, metric) in zip(panels, results["metrics"].items(), strict=True):
        panel.axhline(0, color="grey", linewidth=1)
        for index, (arm, points, style) in enumerate(_arms(results)):
            if arm != results["reference"]:
                apart = 1.03 ** (index - len(results["arms"]) / 2)
                places = [x["samples"] * apart for x in points]
                _draw_estimates(panel, places, [x["differences"][name] for x in points], arm, style)
        _label(panel, metric, [x["samples"] for x in points], "training samples")
    _finish_comparison(figure, results, f"Differences to {results['reference']}", file)


def draw_sweep(results: Results, scales: dict[str, str], file: Path) -> None:
    """The trials' curves, and their last scores by each key. Keys without a scale are lists."""
    figure, (curves, *panels) = _panels(1 + len(results["keys"]))
    trials = [trial for trial in results["trials"] if trial["score"] is not None]
    for trial in reversed(trials):
        best, ended = trial["trial"] == results["best"], trial["state"] == "finished"
        style: dict[str, Any] = {"color": "C1"} if best else STATE_STYLES[trial["state"]]
        label = f"best: {trial['trial']}" if best else trial["state"] + " (last score)" * (not ended)
        curves.plot(*np.reshape(trial["curve"], (-1, 2)).T, ".-", linewidth=1 + best, **style)
        for panel, key in zip(panels, results["keys"], strict=True):
            value = trial["values"][key]
            place = value if key in scales else _listed(results, key).index(value)
            panel.plot(
                place, trial["score"], "*" if best else "o" if ended else "x", ms=6 + 8 * best, label=label, **style
            )
    curves.set(xlabel="training done (%)", xlim=(0, 102))
    for panel, key in zip(panels, results["keys"], strict=True):
        panel.set_xlabel(key)
        if key not in scales:
            names = ["null" if value is None else str(value)[-24:] for value in _listed(results, key)]
            slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 40 else {}
            panel.set_xticks(range(len(names)), names, parse_math=False, **slant)
            panel.set_xlim(-0.5, len(names) - 0.5)
        elif trials:
            panel.set_xscale(scales[key])
    for panel in figure.axes:
        _mark_percentages(panel, results["metric"])
    figure.supylabel(f"validation {_direction(results['metric'])}", fontsize="medium")
    _save(figure, panels[0], file)


def _listed(results: Results, key: str) -> list[Any]:
    values = {repr(trial["values"][key]): trial["values"][key] for trial in results["trials"]}.values()
    return sorted(values, key=lambda x: (1, x, "") if isinstance(x, int | float) else (0, 0, str(x)))


def _panels(count: int) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(7, 4.2 * columns), 3.2 * rows + 1.2), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for panel in panels:
        panel.grid(alpha=0.25)
    return figure, panels


def _arms(results: Results) -> Iterator[tuple[str, list[Any], dict[str, str]]]:
    for index, (arm, entry) in enumerate(results["arms"].items()):
        yield arm, entry["points"], {"color": f"C{index}", "marker": MARKERS[index % len(MARKERS)]}


def _draw_estimates(panel: Any, places: list[float], estimates: list[Any], arm: str, style: dict[str, str]) -> None:
    value, low, high = ([estimate[key] for estimate in estimates] for key in ("value", "low", "high"))
    panel.plot(places, value, label=arm, markersize=5, **style)
    panel.vlines(places, low, high, color=style["color"], alpha=0.45, linewidth=2)


def _label(panel: Any, metric: Results, ticks: list[int], axis: str) -> None:
    panel.set(xscale="log", xlabel=axis)
    panel.set_title(_direction(metric), fontsize="medium")
    panel.set_xticks(ticks, [f"{tick / 1000:g}k" if tick % 1000 == 0 else f"{tick:,}" for tick in ticks])
    panel.minorticks_off()
    _mark_percentages(panel, metric)


def _mark_percentages(panel: Any, metric: Results) -> None:
    if metric["format"].endswith("%"):
        panel.yaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}%")


def _direction(metric: Results) -> str:
    return f"{metric['title']} ({'higher' if metric['higher_is_better'] else 'lower'} is better)"


def _finish_comparison(figure: Any, results: Results, title: str, file: Path) -> None:
    figure.suptitle(f"{title}: 95% intervals over {len(results['seeds'])} seed(s) and {results['objects']:,} objects")
    _save(figure, figure.axes[0], file)


def _save(figure: Any, labelled: Any, file: Path) -> None:
    handles, labels = labelled.get_legend_handles_labels()
    if named := dict(zip(labels, handles, strict=True)):
        figure.legend(
            named.values(), named, loc="outside lower center", ncols=min(len(named), 2 + 2 * len(figure.axes))
        )
    with atomic_write(file) as partial:
        figure.savefig(partial, dpi=100)
