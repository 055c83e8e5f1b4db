"""A sweep's or a comparison's plots, table and curves."""

from typing import Any

from raypipe.report.parts import Page
from raypipe.report.thumbnails import encode
from raypipe.report.training import charts, curves_of
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from renderers.images import read_rgb

MOST_LINES = 100


def add_study(page: Page, study: RunFolder, config: dict[str, Any]) -> None:
    runs = [RunFolder(path) for path in sorted(study.path.glob("runs/*"))]
    page.facts.append((f"{sum(run.results_file.exists() for run in runs):,} of {len(runs):,}", "begun runs finished"))
    results = study.results()
    if results:
        (_add_trials if config["task"] == "sweep" else _add_arms)(page, results)
    lines = {
        f"{run.path.name} {stage}".strip(): curves
        for run in runs[:MOST_LINES]
        for stage, curves in curves_of(read_events(run.metrics_file)[0]).items()
    }
    if drawn := charts(dict(list(lines.items())[:MOST_LINES])):
        text = f"Against the images trained on; at most {MOST_LINES} lines."
        page.add("curves", "Curves", text, data=drawn)
    if results:
        plots = [encode(read_rgb(study.path / name), 2000, 92) for name in results["plots"]]
        page.add("pictures", "Plots", pictures=plots)
        page.sections.insert(0, page.sections.pop())


def _add_trials(page: Page, results: dict[str, Any]) -> None:
    metric = results["metric"]
    rows = [
        [x["trial"], x["state"], _number(x["score"], metric["format"]), *x["values"].values(), x["problem"] or ""]
        for x in results["trials"]
    ]
    if results["best"]:
        page.facts += [(results["best"], "best trial"), (rows[0][2], f"its validation {metric['title']}")]
    header = ["trial", "state", f"validation {metric['title']}", *results["keys"], "problem"]
    text = "The best of many scores flatters its trial; test it on other data."
    page.add("table", "Trials", text, header=header, rows=rows)


def _add_arms(page: Page, results: dict[str, Any]) -> None:
    page.facts += [(str(len(results["seeds"])), "seeds"), (f"{results['objects']:,}", "test objects")]
    header = ["arm", "samples", "score", f"difference to {results['reference']}", "p", "p (seeds)"]
    text = "95% intervals and p of a paired bootstrap; p (seeds) is a paired t-test's. With few seeds, trust only both."
    for name, metric in results["metrics"].items():
        rows = []
        for arm, entry in results["arms"].items():
            for point in entry["points"]:
                difference, form = point["differences"].get(name, {}), metric["format"]
                cells = [_interval(point["scores"][name], form), _interval(difference, f"+{form}")]
                p_values = (_number(difference.get(key), ".2g") for key in ("p", "p_seeds"))
                rows.append([arm, f"{point['samples']:,}", *cells, *p_values])
        page.add("table", metric["title"], text, header=header, rows=rows)


def _interval(estimate: dict[str, Any], form: str) -> str:
    return "{} [{}, {}]".format(*(_number(estimate[key], form) for key in ("value", "low", "high"))) if estimate else ""


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
