"""WebDataset: tar files in which a sample's members share a stem."""

import io
import json
import tarfile
from collections.abc import Iterable

from raypipe.datasets.formats.writer import Writer, Written, jpeg
from raypipe.datasets.samples import Sample


class WebDataset(Writer):
    def names(self) -> tuple[str, ...]:
        return ("shards",)

    def write(self, part: int, samples: Iterable[Sample]) -> Written:
        name, class_of = f"shards/{part:06d}.tar", self.inputs.scene.meshes.class_of
        with tarfile.open(self.scratch(part, "tar"), "w") as shard:
            for sample in samples:
                labels = {"objects": [each.labels for each in sample.objects]}
                members = {"jpg": jpeg(sample.image), "json": json.dumps(labels).encode()}
                members |= {f"{layer}.{suffix}": content for layer, suffix, content in self.encoded(sample)}
                if not self.inputs.settings.frame:
                    members["cls"] = b"%d" % class_of[sample.objects[0].placed.view["mesh"]]
                for suffix, content in members.items():
                    header = tarfile.TarInfo(f"{sample.number:07d}.{suffix}")
                    header.size = len(content)
                    shard.addfile(header, io.BytesIO(content))
                yield f"{name}/{sample.number:07d}.jpg", sample
        (self.out / "shards").mkdir(exist_ok=True)
        self.scratch(part, "tar").replace(self.out / name)
