"""The rasteriser's work through moderngl: resident meshes, many views in one multisampled atlas.

It is given every short cut that the rasteriser takes: the same cameras from the same code, twin faces drawn once,
light computed at corners, and the nearest mip level.
"""

from functools import cache
from typing import Any

import moderngl
import numpy as np
import torch

from benchmarks.opengl_meshes import ATTRIBUTES, LAYOUT, Model, build_model
from renderers.backgrounds import LOG_SIDE, Backgrounds
from renderers.framing import NEAR
from renderers.raster.shots import DEPTH_STEPS, prepare_shots
from renderers.views import Frames, Meshes

SAMPLES = 4
VIEW_ROWS = 32  # of four floats; uniform blocks start on multiples of 256 bytes
ATLAS_ROWS = {False: 2400, True: 16384}  # by whether a GPU draws

CORNERS = """
layout(std140) uniform View { vec4 lens[4], scale, ambient, towards[3], halfway[3], light[3], palette[8]; };
in vec3 position, normal; in vec2 uv; in vec4 front, back;  // a colour, and a palette entry
out vec3 front_colour, back_colour;
#if TEXTURED
out vec4 mapping; flat out vec2 layers;
#endif
vec3 shown(vec3 energy, vec3 colour, float shine) {
    vec3 root = sqrt(energy), matte = root * (1.14 - 0.14 * min(root, 1.3)) * colour;
    return sqrt(matte * matte + shine);
}
void main() {
    gl_Position = vec4(position, 1) * mat4(lens[0], lens[1], lens[2], lens[3]);
    vec3 n = normalize(normal * scale.xyz), on_front = ambient.rgb, on_back = ambient.rgb;
    vec2 shine = vec2(0);
    for (int i = 0; i < 3; i++) {
        vec2 facing = max(vec2(1, -1) * dot(n, towards[i].xyz), 0.0);
        vec2 mirrored = max(vec2(1, -1) * dot(n, halfway[i].xyz), 0.0);
        vec2 spread = mirrored * mirrored * (scale.w - 1.0) + 1.0;
        on_front += facing.x * light[i].rgb;
        on_back += facing.y * light[i].rgb;
        shine += facing * light[i].a / (spread * spread);
    }
#if PAINTED
    vec4 one = palette[int(front.a)], other = palette[int(back.a)];
#else
    vec4 one = front, other = back;
#endif
    front_colour = shown(on_front, one.rgb, shine.x);
    back_colour = shown(on_back, other.rgb, shine.y);
#if TEXTURED
    mapping = vec4(uv, sqrt(shine));
    layers = vec2(one.a, other.a);
#endif
}
"""
SURFACE = """
in vec3 front_colour, back_colour; out vec4 pixel;
#if TEXTURED
in vec4 mapping; flat in vec2 layers;
uniform sampler2DArray photos; uniform sampler2D own;
#endif
void main() {
    vec3 colour = gl_FrontFacing ? front_colour : back_colour;
#if TEXTURED
#if PAINTED
    float layer = gl_FrontFacing ? layers.x : layers.y;
    vec3 texel = max(texture(photos, vec3(mapping.xy, layer)).rgb, float(layer < 0.0));
#else
    vec3 texel = texture(own, mapping.xy).rgb;
#endif
    colour = mix(vec3(gl_FrontFacing ? mapping.z : mapping.w), colour, texel);
#endif
    pixel = vec4(colour, 1);
}
"""
TILE = """
uniform float views; in vec4 window; in vec2 source; out vec2 uv; flat out vec2 photo;  // its layer and level
void main() {
    vec2 corner = vec2(gl_VertexID & 1, gl_VertexID >> 1);
    uv = window.xy + corner * window.zw;
    photo = source;
    gl_Position = vec4(vec2(corner.x, (corner.y + gl_InstanceID) / views) * 2.0 - 1.0, 0, 1);
}
"""
COMPOSITE = """
uniform sampler2DMS atlas; uniform sampler2DArray photos; in vec2 uv; flat in vec2 photo; out vec4 pixel;
void main() {
    vec4 drawn = vec4(0);
    for (int i = 0; i < 4; i++) drawn += 0.25 * texelFetch(atlas, ivec2(gl_FragCoord.xy), i);
    pixel = vec4(drawn.rgb + (1.0 - drawn.a) * textureLod(photos, vec3(uv, photo.x), photo.y).rgb, drawn.a);
}
"""
UNITS = {"own": 0, "photos": 1, "atlas": 2}


class ModernglRenderer:
    """Returns tensors. With `interop` the pixels go from OpenGL to CUDA without leaving the card."""

    def __init__(self, meshes: Meshes, backgrounds: Backgrounds, size: int, *, gpu: bool, interop: bool) -> None:
        self._meshes, self._size, self._gpu = meshes, size, gpu
        self._gl = gl = moderngl.create_context(standalone=True, backend="egl")  # type: ignore[arg-type]
        self.driver = gl.info["GL_RENDERER"]
        gl.front_face = "cw"  # rows are drawn top first
        self._count = max(1, ATLAS_ROWS[gpu] // size)  # views lie in one column, which reads back as a batch
        shape = size, size * self._count
        drawn = gl.texture(shape, 4, samples=SAMPLES)
        self._atlas = gl.framebuffer(drawn, gl.depth_renderbuffer(shape, samples=SAMPLES))
        self._finished = gl.framebuffer(gl.renderbuffer(shape, 4))
        layers = np.stack([backgrounds.picture(index) for index in range(len(backgrounds))])
        photos = gl.texture_array((1 << LOG_SIDE, 1 << LOG_SIDE, len(layers)), 4, _opaque(layers))
        _filter(photos).use(UNITS["photos"])
        drawn.use(UNITS["atlas"])
        self._uniforms = gl.buffer(reserve=self._count * VIEW_ROWS * 16, dynamic=True)
        self._windows = gl.buffer(reserve=self._count * 24, dynamic=True)
        composite = self._program(TILE, COMPOSITE)
        composite["views"] = self._count
        self._tiles = gl.vertex_array(composite, [(self._windows, "4f 2f/i", "window", "source")])
        self._programs = {
            (p, t): self._program(CORNERS, SURFACE, f"#define PAINTED {p}\n#define TEXTURED {t}\n")
            for p, t in np.ndindex(2, 2)
        }
        self._model = cache(self._upload)
        self._shared = _SharedBuffer(gl) if interop else None

    def _program(self, vertex: str, fragment: str, defines: str = "") -> Any:
        head = f"#version 330\n{defines}"
        program = self._gl.program(vertex_shader=head + vertex, fragment_shader=head + fragment)
        for name in UNITS.keys() & set(program):
            program[name] = UNITS[name]
        return program

    def _upload(self, index: int, painted: bool) -> tuple[Model, list[Any], list[Any], np.ndarray]:
        mesh, gl = self._meshes[index], self._gl
        model = build_model(mesh, painted=painted)
        content, indices = [(gl.buffer(model.vertices), LAYOUT, *ATTRIBUTES)], gl.buffer(model.indices)
        arrays = [gl.vertex_array(self._programs[painted, t], content, indices, skip_errors=True) for t in (0, 1)]
        textures = [_filter(gl.texture(each.shape[1::-1], 4, _opaque(each))) for each in model.textures]
        return model, arrays, textures, mesh.hull

    def render(self, views: np.ndarray) -> Frames:
        size, keys = self._size, zip(views["mesh"].tolist(), views["painted"].tolist(), strict=True)
        models = [self._model(*key) for key in keys]
        shots = prepare_shots(views, [model[-1] for model in models], size, 1)
        uniforms, patterned = _uniforms(views, shots, size), (views["pattern"] >= 0).tolist()
        windows = np.column_stack([views["window"], views["background"], LOG_SIDE - shots["backdrop_log_side"]])
        shape = len(views), size, size, 4
        if self._shared:
            target = self._shared.reserve(shape)
        else:
            pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self._gpu)
            target = pixels.numpy()
        for first in range(0, len(views), self._count):
            part = slice(first, first + self._count)
            self._uniforms.write(uniforms[part])
            self._windows.write(windows[part].astype(np.float32))
            count = self._draw(models[part], patterned[part])
            self._finished.use()
            self._gl.enable_only(moderngl.NOTHING)
            self._tiles.render(moderngl.TRIANGLE_STRIP, 4, instances=count)
            self._finished.read_into(target, (0, 0, size, count * size), 4, write_offset=first * size * size * 4)
        if self._shared:
            pixels = self._shared.tensor(shape)
        elif self._gpu:
            pixels = pixels.cuda(non_blocking=True)
        return Frames(pixels[..., :3], pixels[..., 3])

    def _draw(self, models: list, patterned: list) -> int:
        size, culling = self._size, False
        self._atlas.use()
        self._atlas.clear(0, 0, 0, 0)
        self._gl.enable_only(moderngl.DEPTH_TEST)
        for place, ((model, arrays, textures, _), patterns) in enumerate(zip(models, patterned, strict=True)):
            self._atlas.viewport = 0, place * size, size, size
            self._uniforms.bind_to_uniform_block(0, offset=place * VIEW_ROWS * 16, size=VIEW_ROWS * 16)
            for first, count, textured, texture, one_sided in model.draws(patterns, fewest=self._gpu):
                if one_sided != culling:
                    self._gl.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE * (culling := one_sided))
                if texture >= 0:
                    textures[texture].use(UNITS["own"])
                arrays[textured].render(moderngl.TRIANGLES, count, first)
        return len(models)

    def close(self) -> None:
        self._gl.release()


class _SharedBuffer:
    """A pixel buffer that CUDA can map."""

    def __init__(self, gl: Any) -> None:
        from cuda.bindings import driver

        torch.zeros(1, device="cuda")  # makes torch's context current
        self._gl, self._driver = gl, driver
        self._buffer: Any = None

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._driver, name)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"{name}: {status!r}")
        return results

    def reserve(self, shape: tuple[int, ...]) -> Any:
        if self._buffer is None or self._buffer.size < np.prod(shape):
            self._buffer = self._gl.buffer(reserve=int(np.prod(shape)), dynamic=True)
            read_only = int(self._driver.CUgraphicsRegisterFlags.CU_GRAPHICS_REGISTER_FLAGS_READ_ONLY)
            [self._resource] = self._call("cuGraphicsGLRegisterBuffer", self._buffer.glo, read_only)
        return self._buffer

    def tensor(self, shape: tuple[int, ...]) -> torch.Tensor:
        pixels, stream = torch.empty(shape, dtype=torch.uint8, device="cuda"), self._driver.CUstream(0)
        self._call("cuGraphicsMapResources", 1, self._resource, stream)
        address, _ = self._call("cuGraphicsResourceGetMappedPointer", self._resource)
        self._call("cuMemcpyDtoDAsync", self._driver.CUdeviceptr(pixels.data_ptr()), address, pixels.numel(), stream)
        self._call("cuGraphicsUnmapResources", 1, self._resource, stream)
        return pixels


def _opaque(rgb: np.ndarray) -> np.ndarray:
    return np.concatenate([rgb, np.full_like(rgb[..., :1], 255)], axis=-1)


def _filter(texture: Any) -> Any:
    texture.build_mipmaps()
    texture.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
    return texture


def _uniforms(views: np.ndarray, shots: np.ndarray, size: int) -> np.ndarray:
    """The block `View` for each view."""
    rows, (x, y, w) = np.zeros((len(views), VIEW_ROWS, 4), np.float32), shots["projection"].transpose(1, 0, 2)
    rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] = 2 * x / size - w, (2 * y + w) / size - w, w, w
    rows[:, 2, 3] -= 2 * np.maximum(0.99 * shots["depth_scale"] / DEPTH_STEPS, NEAR)
    rows[:, 4, :3], rows[:, 4, 3], rows[:, 5, :3] = shots["normal_scale"], shots["alpha_squared"], shots["ambient"]
    rows[:, 6:15, :3] = np.hstack([shots["towards"], shots["halfway"], shots["light"]])
    rows[:, 12:15, 3], rows[:, 15:23, :3], rows[:, 15:23, 3] = shots["gloss"], views["palette"], views["pattern"]
    return rows
