"""Scores as text."""

from typing import Any


def format_scores(scores: dict[str, Any]) -> str:
    def row(values: dict[str, Any]) -> list[str]:
        formats = {"count": ",", "acc_pi_6": ".3f", "median_error_deg": ".1f", "azimuth_acc_24": ".3f"}
        return [format(values[key], form) if key in values else "" for key, form in formats.items()]

    rows = [["class", "objects", "Acc(pi/6)", "MedErr", "azimuth/24"]]
    rows += [[name, *row(values)] for name, values in scores["per_class"].items()]
    rows += [["class mean", *row(scores)], ["pooled", *row(scores["pooled"])]]
    rows += [["class mean, Render for CNN's scale", *row(scores["render_for_cnn_scale"])]]
    if "chance" in scores:
        rows += [["chance", *row({"acc_pi_6": scores["chance"]})]]
    if "ap" not in scores:
        return align(rows)
    detected = [["class", "AP", *(f"AVP {bins}" for bins in scores["avp"])]]
    for name, values in (*scores["detection_per_class"].items(), ("mean (AVP without bottle)", scores)):
        detected += [[name, *("" if x is None else f"{x:.1f}" for x in (values["ap"], *values["avp"].values()))]]
    return f"{align(rows)}\n\n{align(detected)}"


def format_accuracy(scores: dict[str, Any]) -> str:
    named = (*scores["per_class"].items(), ("class mean", scores["class_mean"]), ("all", scores))
    rows = [
        [name, f"{x['count']:,}" if "count" in x else "", f"{x['top1']:.4f}", f"{x['top5']:.4f}"] for name, x in named
    ]
    return align([["class", "images", "top-1", "top-5"], *rows])


def format_errors(results: dict[str, Any]) -> str:
    rows = [[name, f"{scores['count']:,}", f"{100 * scores['error']:.2f}"] for name, scores in results.items()]
    return align([["", "images", "error, %"], *rows])


def format_rounds(results: dict[str, Any]) -> str:
    rows = [["round", "kept", "relabelled", "dropped", "best model's top-1", "ensemble's top-1", "top-5"]]
    for number, done in enumerate(results["rounds"]):
        counts = (f"{done[action]:,}" for action in ("kept", "relabelled", "dropped"))
        scores = (f"{score:.4f}" for score in (max(done["models_top1"]), done["top1"], done["top5"]))
        rows.append([str(number), *counts, *scores])
    noisy = ", held out of the training data, so their labels are noisy" * results["val_is_noisy"]
    return (
        f"{align(rows)}\nScored on {results['val_images']:,} validation images{noisy}.\n"
        "They also chose the checkpoints; `raypipe web evaluate` on other images is the fair test."
    )


def align(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows)
