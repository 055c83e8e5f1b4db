"""Meshes in, pixels out. Imports neither Ray, torch nor raypipe."""
