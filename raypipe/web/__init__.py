"""Classifiers from noisy web images: balanced resampling, a learned ensemble and relabelling."""
