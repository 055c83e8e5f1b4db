"""A folder of images, and one for each layer."""

from collections.abc import Iterable

from raypipe.datasets.formats.writer import Writer, Written, jpeg
from raypipe.datasets.samples import Sample

PART_PIXELS = 1 << 25  # about a second's work


class Folder(Writer):
    def names(self) -> tuple[str, ...]:
        return ("images", *self.inputs.settings.written_layers)

    def part_size(self) -> int:
        return max(1, min(super().part_size(), PART_PIXELS // self.inputs.settings.pixels))

    def write(self, part: int, samples: Iterable[Sample]) -> Written:
        for name in Folder.names(self):
            (self.out / name).mkdir(exist_ok=True)
        for sample in samples:
            for name, suffix, content in (("images", "jpg", jpeg(sample.image)), *self.encoded(sample)):
                (self.out / f"{name}/{sample.number:07d}.{suffix}").write_bytes(content)
            yield f"images/{sample.number:07d}.jpg", sample
