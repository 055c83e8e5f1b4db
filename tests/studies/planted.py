"""Runs that were never trained, with results and metrics chosen by a test."""

from raypipe.runs.metrics import MetricsLog


def plant(trial, inputs, results=None, curve=(0.5,), rounds=None, probes=0):
    """Each round takes a second to train, and the last one half a second to review."""
    run, rounds = trial.run, rounds or len(curve)
    run.path.mkdir(parents=True)
    run.store(trial.subject.recipes.config(trial.preset, trial.settings, inputs.classes, inputs.digests()))
    run.model_file.touch()
    log = MetricsLog(run.metrics_file)
    log.add("start", samples=0)
    for number, score in enumerate(curve, 1):
        done = {"samples": trial.settings.training.samples * number // rounds}
        log.add("progress", seconds=1, **done)
        log.add("round", round=number, rounds=rounds, seconds=0.5, probes=probes * number, val_acc_pi_6=score, **done)
    if results is not None:
        run.store_results(results)
