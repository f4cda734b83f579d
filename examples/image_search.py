"""Find the images in a folder that look like one, by DINOv2.

    python examples/image_search.py ~/Pictures cat.jpg

The index is kept in images.anear. A later run embeds only the files that are new or changed, and forgets those that are gone.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel

import anear

MODEL = "facebook/dinov2-small"


class Embedder:
    def __init__(self) -> None:
        self.prepare, self.model = AutoImageProcessor.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)

    def __call__(self, path: Path) -> NDArray[np.float32]:
        with Image.open(path) as image, torch.inference_mode():
            pixels = self.prepare(ImageOps.exif_transpose(image).convert("RGB"), return_tensors="pt")
            return np.asarray(self.model(**pixels).pooler_output[0])


def update(index: anear.Index, folder: Path, embed: Embedder) -> None:
    paths = (
        path for path in folder.resolve().rglob("*") if path.suffix.lower() in Image.registered_extensions()
    )
    changed = {str(path): path.stat().st_mtime_ns for path in paths if path.is_file()}
    known = index.get(index.ids())
    index.delete(
        [
            name
            for name, meta in zip(known.ids, known.meta, strict=True)
            if changed.get(name) != meta["changed"]
        ]
    )
    for name in sorted(name for name in changed if name not in index):
        try:
            index.add(embed(Path(name)), ids=name, meta={"changed": changed[name]})
        except OSError as cause:
            print(f"Skipping {name}: {cause}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--index", type=Path, default=Path("images.anear"))
    arguments = parser.parse_args()
    if not arguments.folder.is_dir() or not arguments.image.is_file():
        parser.error("give a folder and an image that exist")

    index, embed = anear.load(arguments.index) if arguments.index.exists() else anear.build([]), Embedder()
    update(index, arguments.folder, embed)
    index.save(arguments.index)
    hits = index.search(embed(arguments.image), k=5)
    for name, score in zip(hits.ids, hits.scores, strict=True):
        print(f"{score:.2f}  {name}")


if __name__ == "__main__":
    main()
