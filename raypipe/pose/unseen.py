"""Views of built-in shapes that no run trains on."""

from dataclasses import replace

from raypipe.pose.generator import ViewGenerator
from raypipe.pose.scene import Scene
from raypipe.randomness import Stream, uniforms
from raypipe.sampleahead.policy import draw_buckets
from raypipe.sampleahead.supply import Batch
from renderers.meshes.library import MeshLibrary

UNSEEN_VIEWS = 600
FIRST_VARIANT = {"test": 1000, "val": 2000}  # `shapes_per_class` is at most 1000


def draw_unseen(scene: Scene, size: int, role: str, rows: range) -> Batch:
    meshes = MeshLibrary.built_in(scene.settings.shapes_per_class, first=FIRST_VARIANT[role])
    draws = uniforms(scene.settings.seed, Stream.TEST_BUCKETS, 0, rows.stop, 1)[rows.start :, 0]
    generator = ViewGenerator(replace(scene, meshes=meshes), size, None, None)
    return generator.draw(Stream.TEST, rows.start, draw_buckets(scene.prior, draws))
