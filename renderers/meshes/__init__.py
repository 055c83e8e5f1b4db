"""Finding, reading, packing and caching meshes."""
