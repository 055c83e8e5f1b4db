"""A run's latest metrics on Ray's metrics port. docs/grafana.json charts them."""

from typing import Any

from raypipe.runs.metrics import Event, scalars

GAUGES = {
    "images_per_s": "Images trained on per second",
    "data_wait_share": "Share of the time spent waiting for data",
    "probe_accuracy": "Pr[correct] over the buckets, weighted by the prior",
    "sampling_entropy": "Entropy of the bucket distribution, in bits",
    "relabelled_share": "Share of the images that the latest cleaning relabelled",
}


class Gauges:
    def __init__(self, run: str) -> None:
        self._run = run
        self._gauges: dict[str, Any] = {}

    def __call__(self, event: Event) -> None:
        from ray.util.metrics import Gauge

        values = scalars(event)
        for name in values.keys() & GAUGES.keys():
            if name not in self._gauges:
                self._gauges[name] = Gauge(f"raypipe_{name}", GAUGES[name], ("run", "model"))
            model = event.get("stage", "").rpartition(" ")[2] or "all"
            self._gauges[name].set(values[name], {"run": self._run, "model": model})
