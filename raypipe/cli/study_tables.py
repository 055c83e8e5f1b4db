"""A study's results as text."""

from typing import Any

from raypipe.cli.scores import align

Results = dict[str, Any]


def format_comparison(results: Results) -> str:
    count, reference = len(results["seeds"]), results["reference"]
    parts = [_costs(results)]
    for name, metric in results["metrics"].items():
        parts += [f"{_scores(results, name, metric)}\n{_reach(results, name, metric)}"]
    note = (
        f"Brackets are 95% intervals of a paired bootstrap over {count} seed(s) and {results['objects']:,} objects. "
        f"p is that bootstrap's, for the\ndifference to {reference}; p (seeds) is a paired t-test's. "
        "Neither is corrected for the number of comparisons."
    )
    caution = "\nWith so few seeds the intervals can be too narrow: trust a difference only if both p-values are small."
    return "\n\n".join([*parts, note + caution * (count < 10)])


def format_sweep(results: Results) -> str:
    metric = results["metric"]
    rows = [["trial", "state", f"validation {metric['title']}", *results["keys"]]]
    for trial in results["trials"]:
        state = f"stopped at {trial['done_percent']:.0f}%" if trial["state"] == "stopped" else trial["state"]
        values = ("null" if value is None else str(value) for value in trial["values"].values())
        rows.append([trial["trial"], state, _number(trial["score"], metric["format"]), *values])
    return f"{align(rows)}\nThe best of many scores flatters {results['best']}; test it on other data."


def _costs(results: Results) -> str:
    rows = [["arm", "samples", "probes", "renders", "seconds"]]
    for arm, entry in results["arms"].items():
        rows += [
            [arm, *(f"{point[key]:,.0f}" for key in rows[0][1:4]), f"{point['seconds']:,.1f}"]
            for point in entry["points"]
        ]
    return align(rows)


def _scores(results: Results, name: str, metric: Results) -> str:
    points = [(arm, point) for arm, entry in results["arms"].items() for point in entry["points"]]
    form, published = metric["format"], any(point["published"] for _, point in points)
    rows = [
        [metric["title"], "samples", "score", "difference", "p", "p (seeds)", *["in the paper", "its p"] * published]
    ]
    for arm, point in points:
        difference, paper = point["differences"].get(name, {}), point["published"] or {}
        rows += [
            [
                arm,
                f"{point['samples']:,}",
                _interval(point["scores"][name], form),
                _interval(difference, f"+{form}") if difference else "",
                *(_number(difference.get(key), ".2g") for key in ("p", "p_seeds")),
                *[_number(paper.get("value"), form), _number(paper.get("p"), ".2g")] * published,
            ]
        ]
    return align(rows)


def _reach(results: Results, name: str, metric: Results) -> str:
    rows = [[f"  to reach {metric['level']:{metric['format']}}", "renders", "seconds"]]
    for arm, entry in results["arms"].items():
        reach = entry["reach"][name]
        cells = [_interval(reach[cost], form, "more") for cost, form in (("renders", ",.0f"), ("seconds", ",.1f"))]
        reached = reach["renders"]["value"] is not None
        rows.append(
            [f"  {arm}", *(("at most " * reach["at_most"] + x for x in cells) if reached else ["not reached", ""])]
        )
    return align(rows)


def _interval(estimate: Results, form: str, missing: str = "") -> str:
    value, low, high = (_number(estimate[key], form) or missing for key in ("value", "low", "high"))
    return f"{value} [{low}, {high}]"


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
