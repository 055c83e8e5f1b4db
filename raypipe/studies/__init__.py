"""Studies are many runs with one summary: comparisons and sweeps. raypipe.cluster runs their trials."""
