"""How samples become files. docs/rendering.md describes each format."""

from raypipe.datasets.formats.bop import Bop
from raypipe.datasets.formats.coco import Coco
from raypipe.datasets.formats.folder import Folder
from raypipe.datasets.formats.shards import WebDataset
from raypipe.datasets.formats.writer import Writer

WRITERS: dict[str, type[Writer]] = {"folder": Folder, "coco": Coco, "bop": Bop, "webdataset": WebDataset}
