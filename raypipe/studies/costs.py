"""What a finished run cost, from its metrics."""

from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import Event, read_events
from renderers.errors import InputError


def run_costs(run: RunFolder) -> dict[str, float]:
    """`renders` include the probes. `seconds` run from the first step to the last probe, without start-up."""
    events: list[Event] = []
    for event in read_events(run.metrics_file)[0]:
        if event["event"] == "start":  # what came after the checkpoint is about to be done again
            events = [earlier for earlier in events if earlier["samples"] <= event["samples"]]
        elif event["event"] in ("progress", "round"):
            events.append(event)
    rounds = [event for event in events if event["event"] == "round"]
    if not rounds:
        raise InputError(f"{run.metrics_file} is missing or damaged. Delete {run.path}, and it is trained again.")
    # Each round's review falls into the next progress event, but for the last.
    seconds = sum(event["seconds"] for event in events if event["event"] == "progress") + rounds[-1]["seconds"]
    return {"renders": rounds[-1]["samples"] + rounds[-1]["probes"], "probes": rounds[-1]["probes"], "seconds": seconds}
