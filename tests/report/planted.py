"""Run folders that were never trained."""

import numpy as np

from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.settings import build
from raypipe.web.inputs import WebInputs
from raypipe.web.label_table import write_label_table
from raypipe.web.settings import WEB, WebSettings
from raypipe.web.stages import Round

ODD = ["</script><img src=x onerror=console.log(1)>", "=1+1", 'a "b"; c,\nd', "{{ é }}'"]


def pose_run(folder, classes, rounds):
    """In round n, only the nth azimuth of each class's highest elevation is hard, and drawn more."""
    run, settings = RunFolder(folder), build(PoseSettings, POSE.presets["tiny"])
    (folder / "steering").mkdir(parents=True)
    run.store(POSE.config("tiny", settings, classes, {}))
    edges = dict(zip(("azimuth_edges", "elevation_edges"), settings.buckets.edges(), strict=True))
    for number in range(1, rounds + 1):
        hard = np.zeros((len(classes), 18, 11), np.float32)
        hard[:, number % 18, -1] = 1
        maps = {"difficulty": hard, "probabilities": (1 + hard) / (1 + hard).sum()}
        np.savez(folder / "steering" / f"round-{number:03d}.npz", **maps, **edges)
    return run


def web_run(folder, data, decide):
    """`decide` makes the cleaned labels from the given ones."""
    inputs = WebInputs.open(build(WebSettings, WEB.presets["tiny"], {"data": data}))
    run, images = RunFolder(folder), inputs.images
    Round.of(run, 1).path.mkdir(parents=True)
    run.store(WEB.config("tiny", inputs.settings, images.classes, inputs.digests()))
    labels = decide(images.labels).astype(np.int32)
    write_label_table(Round.of(run, 1).table_file, images, labels, np.linspace(0, 1, len(images)))
    return run, images, labels
