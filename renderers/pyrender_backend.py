"""The same views through pyrender and OpenGL: an independent check on the rasteriser, and the stock baseline."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from renderers.backgrounds import Backgrounds
from renderers.errors import InputError
from renderers.framing import NEAR, frame
from renderers.meshes import packed
from renderers.meshes.packed import PackedMesh
from renderers.textures import top_level
from renderers.views import LIGHTS, PALETTE, Frames, Meshes

os.environ.setdefault("PYOPENGL_PLATFORM", "egl")  # no window is needed
try:
    import pyrender
    from OpenGL import GL
    from pyrender.light import DirectionalLight
except (ImportError, AttributeError) as error:  # the latter from PyOpenGL when a library is missing
    raise InputError(
        f"pyrender cannot be loaded ({error}). Install raypipe's pyrender extra, and EGL and GLU "
        "(on Debian: libegl1 libgl1 libglu1-mesa libgl1-mesa-dri). Or use the raster renderer."
    ) from error

GAMMA = 2.2
# pyrender's diffuse term is 0.96 * 0.96 / pi of the light; a view's lights are given without that.
LIGHT_SCALE = np.pi / 0.96**2
RESIDENT_MESHES = 512


class _CropCamera(pyrender.IntrinsicsCamera):
    """Takes a principal point anywhere, and a far plane."""

    matrix = np.eye(4)

    def get_projection_matrix(self, width: int, height: int) -> np.ndarray:
        return self.matrix


class _Resident(pyrender.Renderer):
    """Keeps meshes and textures on the device. The stock class unloads whatever has left the scene."""

    def _update_context(self, scene: Any, flags: int) -> None:
        for mesh in scene.meshes:
            for primitive in mesh.primitives:
                for item in (primitive, *primitive.material.textures):
                    if not item._in_context():
                        item._add_to_context()


class PyrenderRenderer:
    def __init__(self, meshes: Meshes, backgrounds: Backgrounds, size: int) -> None:
        self._meshes, self._backgrounds, self._size = meshes, backgrounds, size
        try:
            self._offscreen = pyrender.OffscreenRenderer(size, size)
        except Exception as error:  # PyOpenGL's and pyrender's own kinds
            raise InputError(
                f"pyrender cannot start OpenGL ({error}). Install an EGL driver (on Debian: libegl1 "
                "libgl1-mesa-dri), or use the raster renderer."
            ) from error
        self._offscreen._renderer = _Resident(size, size)
        self._scene = pyrender.Scene(bg_color=(0, 0, 0, 0))
        self._camera = _CropCamera(1, 1, 0, 0)
        self._scene.add(self._camera)
        self._lights = [self._scene.add(DirectionalLight()) for _ in range(LIGHTS)]
        self._models: dict[tuple[int, bool], Any] = {}
        self._patterns: dict[int, Any] = {}

    def render(self, views: np.ndarray) -> Frames:
        frames = Frames.empty(len(views), self._size)
        for index, view in enumerate(views):
            camera = frame(views[index : index + 1], [self._meshes[int(view["mesh"])]], self._size)
            self._aim(camera.focal[0], camera.centre[0], camera.nearest[0], view)
            self._light(view)
            pose = np.eye(4)
            pose[:3, :3], pose[2, 3] = camera.rotation[0] * view["stretch"], -view["distance"]
            node = self._scene.add(self._model(view))
            node._matrix = pose  # the setter would split it into parts and put it together again
            drawn = self._offscreen.render(self._scene, pyrender.RenderFlags.RGBA)[0]
            self._scene.remove_node(node)
            # Multisampling has already weighted the colours by their coverage.
            behind = self._backgrounds.window(view, self._size, self._size)
            behind = behind * (255 - drawn[..., 3:].astype(np.uint16)) // 255
            frames.images[index] = np.minimum(drawn[..., :3] + behind, 255)
            frames.coverage[index] = drawn[..., 3]
        return frames

    def _aim(self, focal: np.ndarray, centre: np.ndarray, nearest: float, view: np.void) -> None:
        near = max(NEAR, 0.9 * nearest)
        far = view["distance"] + view["stretch"].max()
        (fx, fy), (cx, cy) = 2 * focal / self._size, 2 * centre / self._size
        depth = (0, 0, (far + near) / (near - far), 2 * far * near / (near - far))
        self._camera.matrix = np.array([(fx, 0, 1 - cx, 0), (0, fy, cy - 1, 0), depth, (0, 0, -1, 0)])

    def _light(self, view: np.void) -> None:
        self._scene._ambient_light = view["ambient"]  # the setter clips it at 1
        for node, direction, colour in zip(self._lights, view["light_direction"], view["light_colour"], strict=True):
            pose = np.eye(4)
            pose[:3, 2] = direction  # a light shines down its -z; the other axes are not read
            node._matrix = pose
            strength = max(float(colour.max()), 1e-9)
            node.light.color, node.light.intensity = colour / strength, strength * LIGHT_SCALE

    def _model(self, view: np.void) -> Any:
        key = int(view["mesh"]), bool(view["painted"])
        if key not in self._models:
            if len(self._models) >= RESIDENT_MESHES:
                self._unload(self._models.pop(next(iter(self._models))))
            self._models[key] = pyrender.Mesh(list(_primitives(self._meshes[key[0]], painted=key[1])))
        for primitive in self._models[key].primitives:
            primitive.material.roughnessFactor = float(view["roughness"])
            if view["painted"]:
                self._paint(primitive, view)
        return self._models[key]

    def _paint(self, primitive: Any, view: np.void) -> None:
        material, entry = primitive.material, int(primitive.material.name)
        material.baseColorFactor = np.append(view["palette"][entry] ** GAMMA, 1)
        pattern = int(view["pattern"][entry])
        if pattern >= 0 and pattern not in self._patterns:
            self._patterns[pattern] = _texture(self._backgrounds.picture(pattern))
        material.baseColorTexture = self._patterns.get(pattern)
        material._tex_flags = None  # which pyrender would otherwise keep from the last view

    def _unload(self, model: Any) -> None:
        self._offscreen._platform.make_current()
        for primitive in model.primitives:
            primitive.delete()
            for texture in primitive.material.textures - set(self._patterns.values()):
                texture.delete()

    def close(self) -> None:
        self._offscreen.delete()


def _texture(picture: np.ndarray) -> Any:
    sampler = pyrender.Sampler(magFilter=GL.GL_LINEAR, minFilter=GL.GL_LINEAR_MIPMAP_NEAREST)
    opaque = np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)])
    return pyrender.Texture(source=opaque, source_channels="RGBA", sampler=sampler)


def _rgb(colours: np.ndarray) -> np.ndarray:
    return (colours[..., None] >> np.array([0, 8, 16]) & 255) / 255


def _primitives(mesh: PackedMesh, *, painted: bool) -> Iterator[Any]:
    """One per material. pyrender lights one side of a face only, so each face goes in with both windings."""
    looks, details = mesh.section(packed.LOOKS), mesh.section(packed.DETAILS)
    corners = mesh.vertices[mesh.faces]
    normals = ((looks[:, :3, None] >> np.array([0, 10, 20]) & 1023) - 512) / 511
    number = looks[:, packed.LOOK_MATERIAL :][:, :2].T.ravel()
    detail = looks[:, packed.LOOK_DETAIL :][:, :2].T.ravel()
    rows = np.zeros((len(number), 3, 11), np.float32)  # per corner: position, normal, uv, colour
    rows[..., :3], rows[..., 3:6] = np.concatenate([corners, corners]), np.concatenate([normals, -normals])
    rows[..., 8:] = 1
    if painted:
        number = number % PALETTE
        rows[..., 6:8] = np.tile(_box_uv(corners), (2, 1, 1))
    else:
        own = details[detail[detail >= 0]]
        rows[detail >= 0, :, 6:8] = own.view(np.float32)[:, : packed.DETAIL_COLOURS].reshape(-1, 3, 2) * (
            1,
            -1,
        )
        rows[detail >= 0, :, 8:] = _rgb(own[:, packed.DETAIL_COLOURS :]) ** GAMMA
    rows[len(corners) :] = rows[len(corners) :, ::-1]

    textures: dict[int, Any] = {-1: None}
    for index in np.unique(number):
        chosen = rows[number == index].reshape(-1, 11)
        _, first, faces = np.unique(chosen.view("V44").ravel(), return_index=True, return_inverse=True)
        vertices = chosen[first]
        colour, start, log_width, log_height = mesh.section(packed.MATERIALS)[index].tolist()
        if not painted and start not in textures:
            textures[start] = _texture(top_level(mesh.section(packed.TEXELS)[start:, 0], log_width, log_height))
        material = pyrender.MetallicRoughnessMaterial(
            name=str(index),
            metallicFactor=0.0,
            baseColorFactor=np.append(_rgb(np.array(colour)) ** GAMMA, 1),
            baseColorTexture=textures.get(start),
        )
        yield pyrender.Primitive(
            vertices[:, :3],
            vertices[:, 3:6],
            texcoord_0=vertices[:, 6:8] if painted or start >= 0 else None,
            color_0=vertices[:, 8:] if (vertices[:, 8:] < 1).any() else None,
            indices=faces.reshape(-1, 3),
            material=material,
        )


def _box_uv(corners: np.ndarray) -> np.ndarray:
    x, y, z = np.abs(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])).T[..., None]
    across = np.where(x > np.maximum(y, z), corners[..., 1], corners[..., 0])
    up = np.where(z >= np.maximum(x, y), corners[..., 1], corners[..., 2])
    return np.stack([across, up], axis=2) + 0.5
