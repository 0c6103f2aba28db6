"""NumPy `.npz` files, with no pickle and with clear errors."""

import io
import struct
import zipfile
import zlib
from collections.abc import Collection, Mapping
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.files import PathLike, display_name, reading, writing

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, TokenError, SyntaxError),
    *(EOFError, OSError, ValueError, RuntimeError, MemoryError),
)


def read_arrays(path: PathLike, *, wanted: Collection[str]) -> dict[str, NDArray[Any] | None]:
    """The arrays in a file. Those not `wanted` are left unread, and given as None."""
    name = place = display_name(path)
    arrays: dict[str, NDArray[Any] | None] = {}
    with reading(path) as stream:
        try:
            with zipfile.ZipFile(
                stream if stream.seekable() else io.BytesIO(stream.read())
            ) as zip_:
                for member in zip_.namelist():
                    key = member.removesuffix(".npy")
                    place, arrays[key] = f"{name}: {key}", None
                    if key in wanted:
                        with zip_.open(member) as data:
                            arrays[key] = np.lib.format.read_array(data, allow_pickle=False)
        except _DAMAGE as error:
            raise InputError(f"{place}: cannot be read as .npz data: {error}") from error
    return arrays


def write_arrays(path: PathLike, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write an `.npz` file, whole or not at all."""
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as data:
                np.lib.format.write_array(data, np.asarray(array), allow_pickle=False)
