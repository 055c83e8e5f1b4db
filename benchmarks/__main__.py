"""python -m benchmarks NAME [OPTIONS] prints its figures as JSON."""

import json

from benchmarks.chaos import chaos
from benchmarks.cleaning import cleaning, planning
from benchmarks.generate import generate
from benchmarks.labels import labels
from benchmarks.limits import limits
from benchmarks.manual import manual
from benchmarks.mesh_cache import mesh_cache
from benchmarks.pool import pool
from benchmarks.pose import pose
from benchmarks.render import render
from benchmarks.render_wide import render_wide
from benchmarks.sampling import sampling
from benchmarks.start import start
from benchmarks.step import step
from benchmarks.web import web
from benchmarks.web_input import web_input
from benchmarks.web_job import web_job
from benchmarks.web_predict import web_commands, web_crops, web_relabel
from raypipe.cli.console import new_app, run_app

BENCHMARKS = (
    *(render, render_wide, mesh_cache, limits, pool, generate, step, pose, sampling, start, manual, chaos),
    *(web_input, web_job, web_crops, web_relabel, web_commands),
    *(web, labels, planning, cleaning),
)

app = new_app(__doc__)
app.callback(result_callback=lambda figures: print(json.dumps(figures, indent=2)))(lambda: None)
for benchmark in BENCHMARKS:
    app.command()(benchmark)
if __name__ == "__main__":
    run_app(app)
