"""Images on disk: a ZIP archive of `image.json` and `data.bin`. Nothing in it is executed."""

import io
import json
import struct
import zipfile
import zlib

import numpy as np

from tilewire.catalog import Catalog
from tilewire.errors import InputError, TilewireError
from tilewire.files import PathLike, display_name, reading, writing
from tilewire.staging.image import Image, Write
from tilewire.staging.image_index import FORMAT, IndexReader, describe_image

__all__ = ["describe_image", "load_image", "save_image"]

_INDEX, _DATA = "image.json", "data.bin"
# A small archive can inflate a thousandfold, so sizes are checked before anything is read.
_MOST_BYTES = {_INDEX: 1 << 28, _DATA: 1 << 33}
_DAMAGED_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)


def save_image(image: Image, path: PathLike) -> None:
    """Write an image. The same image always gives the same bytes."""
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        index = json.dumps(describe_image(image), separators=(",", ":"))
        archive.writestr(zipfile.ZipInfo(_INDEX), index, zipfile.ZIP_DEFLATED)
        with archive.open(zipfile.ZipInfo(_DATA), "w", force_zip64=True) as data:
            for step in image.steps:
                if isinstance(step, Write):
                    data.write(step.data.data)


def load_image(path: PathLike, *, catalog: Catalog | None = None) -> Image:
    """Read an image. `catalog` finds the families that its programs name."""
    name = display_name(path)
    with reading(path) as stream:
        try:
            seekable = stream if stream.seekable() else io.BytesIO(stream.read())
            with zipfile.ZipFile(seekable) as archive:
                text = _read_member(archive, _INDEX, name).decode()
                index = FORMAT.read(f"{name}: {_INDEX}", text)
                data = np.frombuffer(_read_member(archive, _DATA, name), np.uint8)
        except TilewireError:
            raise
        except _DAMAGED_ARCHIVE_ERRORS as error:
            raise InputError(f"{name}: not an image, or truncated or damaged: {error}") from error
    return IndexReader(name, data, catalog or Catalog()).image(index)


def _read_member(archive: zipfile.ZipFile, member: str, name: str) -> bytes:
    if member not in archive.namelist():
        raise InputError(f"{name}: not an image: it has no {member}")
    if (size_bytes := archive.getinfo(member).file_size) > _MOST_BYTES[member]:
        raise InputError(f"{name}: {member} has {size_bytes} bytes, over {_MOST_BYTES[member]}")
    return archive.read(member)
