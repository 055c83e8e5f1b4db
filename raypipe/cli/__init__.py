"""The `raypipe` command. It parses and prints; commands import what they need, so that help is quick."""

from raypipe.cli import digits, pose, studies, web
from raypipe.cli.console import new_app, run_app
from raypipe.cli.doctor import doctor
from raypipe.cli.export import export
from raypipe.cli.render import render
from raypipe.cli.report import report

app = new_app("Train vision models where clean labels are scarce.")
app.command()(pose.demo)
app.command()(render)
app.command()(report)
app.command()(studies.compare)
app.command()(studies.sweep)
app.command()(export)
app.command()(doctor)
app.add_typer(pose.app, name="pose")
app.add_typer(digits.app, name="digits")
app.add_typer(web.app, name="web")


def main() -> None:
    run_app(app)
