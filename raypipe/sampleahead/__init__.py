"""Buckets, probe sets and the sampling policy: array functions that know nothing of images."""
