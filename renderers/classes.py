"""The 12 rigid PASCAL3D+ classes, and the ShapeNet synsets that stand for them."""

SYNSET_CLASSES: dict[str, str] = {
    "02691156": "aeroplane",
    "02834778": "bicycle",
    "02858304": "boat",
    "04530566": "boat",  # "watercraft": ShapeNetCore v2 has no folder of boats
    "02876657": "bottle",
    "02924116": "bus",
    "02958343": "car",
    "03001627": "chair",
    "04379243": "diningtable",
    "03790512": "motorbike",
    "04256520": "sofa",
    "04468005": "train",
    "03211117": "tvmonitor",
}

# In Render for CNN's index order.
PASCAL_CLASSES: tuple[str, ...] = tuple(dict.fromkeys(SYNSET_CLASSES.values()))
