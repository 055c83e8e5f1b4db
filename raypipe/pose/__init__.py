"""Viewpoint estimation: learned from renders, scored on photos."""
