"""python -m benchmarks NAME [OPTIONS] prints its figures as JSON."""

import json

from benchmarks.cleaning import cleaning
from benchmarks.labels import labels
from benchmarks.pose import pose
from benchmarks.render import render
from benchmarks.web import web
from raypipe.cli.console import new_app, run_app

app = new_app(__doc__)
app.callback(result_callback=lambda figures: print(json.dumps(figures, indent=2)))(lambda: None)
app.command()(render)
app.command()(pose)
app.command()(cleaning)
app.command()(web)
app.command()(labels)
run_app(app)
