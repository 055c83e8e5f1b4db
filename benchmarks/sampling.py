"""The sampling policies on planted problems, through the real training loop, over paired seeds."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from scipy import stats
from typer import Option

from benchmarks.planted import BUCKETS, Problem, samples_to_reach, train
from raypipe.sampleahead.policy import SamplerSettings

PROBLEMS = {
    "hard": Problem(hard=(3, 4, 5)),
    "hard_beside_unlearnable": Problem(hard=(3, 4, 5), unlearnable=(6,)),
    "hard_unlearnable_and_ambiguous": Problem(hard=(3, 4, 5), unlearnable=(6,), ambiguous=(20, 21)),
}
POLICIES = {
    "uniform": SamplerSettings(policy="uniform"),
    "adaptive": SamplerSettings(policy="adaptive"),
    "published": SamplerSettings(probes=8),
    "published_alpha_0.3_beta_4": SamplerSettings(alpha=0.3, beta=4, probes=8),
}
GOALS = (0.05, 0.02)  # test errors; with the hard region unlearned, the error is about 0.085


def sampling(
    seeds: Annotated[int, Option(min=2)] = 8,
    samples: Annotated[int, Option(help="For each run.")] = 163_840,
) -> dict[str, Any]:
    """Samples to reach each error as a share of uniform's, and the shares spent on planted buckets.

    Every figure is a mean with its 95% interval; null means that a seed did not reach the error.
    """
    figures: dict[str, Any] = {"seeds": seeds, "samples": samples}
    with tempfile.TemporaryDirectory() as folder:
        for name, problem in PROBLEMS.items():
            planted = {f"{kind}_share": len(buckets) / BUCKETS for kind, buckets in vars(problem).items() if buckets}
            figures[name], costs = {"prior": planted}, {}
            for policy, sampler in POLICIES.items():
                runs = [train(problem, sampler, n, samples, Path(folder, f"{name}-{policy}-{n}")) for n in range(seeds)]
                figures[name][policy] = own = {
                    key: _interval([run[-1][key] for run in runs]) for key in ("error", *planted)
                }
                for goal in GOALS:
                    costs[policy, goal] = cost = np.array([samples_to_reach(run, goal) for run in runs])
                    own[f"samples_to_{goal}"] = _interval(cost)
                    both = np.isfinite([cost, costs["uniform", goal]]).all()
                    own[f"of_uniform_to_{goal}"] = _interval(cost / costs["uniform", goal]) if both else None
    return figures


def _interval(values: Any) -> dict[str, float] | None:
    if not np.isfinite(values).all():
        return None
    mean, half = np.mean(values), stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return {"mean": float(mean), "low": float(mean - half), "high": float(mean + half)}
