"""Named arrays in NumPy's `.npz` files and in safetensors files, with no pickle."""

import io
import struct
import sys
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tilewire.cli.output import plain
from tilewire.errors import InputError
from tilewire.files import PathLike, display_name, reading, writing

NamedArrays = dict[str, NDArray[Any] | None]

_ERRORS_OF_A_DAMAGED_FILE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, TokenError, SyntaxError),
    *(EOFError, OSError, ValueError, RuntimeError, MemoryError),
)
_OTHER_FORMATS = {
    b"\x93NUMPY": "a .npy file, whose one array has no name",
    b"GGUF": "a GGUF file",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB": "a MATLAB file",
    b"\x1f\x8b": "a gzip file",
    b"version https://git-lfs": "a Git LFS pointer, not the file itself",
    b"\x80\x02\x8a\x0a": "a PyTorch checkpoint",
    **{bytes([0x80, protocol]): "a pickle" for protocol in (2, 3, 4, 5)},
}
_OTHER_SUFFIXES = {".npy", ".pt", ".pth", ".pkl", ".h5", ".gguf", ".mat", ".onnx", ".csv", ".json"}
_SAFETENSORS_TYPES = {
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "BOOL": "?",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}


def read_arrays(path: PathLike, *, wanted: Collection[str]) -> NamedArrays:
    """Read a file's arrays by name. One that is not `wanted` is listed with the value None."""
    name = display_name(path)
    with reading(path) as opened:
        stream = opened if opened.seekable() else io.BytesIO(opened.read())
        start = stream.read(32)
        stream.seek(0)
        if start[8:9] == b"{":  # after the length of the JSON header, which may spell any magic
            return _read_safetensors(name, stream.read(), wanted)
        if start.startswith(b"PK"):
            return _read_npz(name, stream, wanted)
    kinds = (kind for magic, kind in _OTHER_FORMATS.items() if start.startswith(magic))
    raise _other_format(name, next(kinds, "of no known format" if start else "empty"))


def write_arrays(path: PathLike, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write a file whole or not at all: safetensors if its suffix says so, and otherwise `.npz`."""
    if Path(path).suffix.lower() in _OTHER_SUFFIXES:
        message = f"note: {path} is written as .npz; the only other format is .safetensors"
        print(plain(message), file=sys.stderr)
    with writing(path) as stream:
        if is_safetensors(path):
            in_rows = {name: np.asarray(array, order="C") for name, array in arrays.items()}
            stream.write(safetensors.numpy.save(in_rows))
            return
        with zipfile.ZipFile(stream, "w") as archive:
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as data:
                    np.lib.format.write_array(data, np.asarray(array), allow_pickle=False)


def is_safetensors(path: PathLike) -> bool:
    """Whether a file of this name is written as safetensors."""
    return Path(path).suffix.lower() == ".safetensors"


def as_bfloat16_if_exact(array: NDArray[Any]) -> NDArray[Any]:
    """Convert an array of floats to bfloat16, unless that would change a value."""
    if array.dtype.kind != "f":
        return array
    narrow = array.astype(_dtype("bfloat16"))
    return narrow if np.array_equal(narrow.astype(array.dtype), array, equal_nan=True) else array


def _read_npz(name: str, stream: BinaryIO, wanted: Collection[str]) -> NamedArrays:
    arrays: NamedArrays = {}
    place = name
    try:
        with zipfile.ZipFile(stream) as archive:
            members = archive.namelist()
            for member in members:
                key = member.removesuffix(".npy")
                place, arrays[key] = f"{name}: {key}", None
                if key in wanted:
                    with archive.open(member) as data:
                        array = np.lib.format.read_array(data, allow_pickle=False)
                    # NumPy has no name for bfloat16, and saves it as two untyped bytes.
                    arrays[key] = array.view(_dtype("bfloat16")) if array.dtype == "V2" else array
    except _ERRORS_OF_A_DAMAGED_FILE as error:
        raise InputError(f"{place}: cannot be read as .npz data: {error}") from error
    if any(member.endswith("/data.pkl") for member in members):
        raise _other_format(name, "a PyTorch checkpoint")
    return arrays


def _read_safetensors(name: str, content: bytes, wanted: Collection[str]) -> NamedArrays:
    try:
        tensors = dict(safetensors.deserialize(content))  # type: ignore[no-untyped-call, unused-ignore]
    except safetensors.SafetensorError as error:
        raise InputError(f"{name}: cannot be read as safetensors: {error}") from error
    arrays: NamedArrays = dict.fromkeys(sorted(tensors))
    for key in tensors.keys() & set(wanted):
        kind, shape = tensors[key]["dtype"], tensors[key]["shape"]
        if kind not in _SAFETENSORS_TYPES:
            raise InputError(f"{name}: {key} is {kind}, which cannot be read; save it as F32")
        values = np.frombuffer(tensors[key]["data"], _dtype(_SAFETENSORS_TYPES[kind]))
        arrays[key] = values.reshape(shape)
    return arrays


def _dtype(name: str) -> np.dtype[Any]:
    if "float" in name:
        # This teaches NumPy the narrow floats. It takes most of a second, so only they pay for it.
        import ml_dtypes  # noqa: F401
    return np.dtype(name)


def _other_format(name: str, kind: str) -> InputError:
    return InputError(f"{name}: is {kind}; save the arrays by name as .npz or safetensors")
