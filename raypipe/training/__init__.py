"""Backbones, the tuned step, the one training loop and checkpoints. No Ray."""
