"""The files that `run` reads and writes."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

A = np.arange(12, dtype="f4").reshape(3, 4) - 5
B = np.arange(8, dtype="f4").reshape(4, 2) / 4


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def safetensors_file(**tensors):
    """Written from the format's definition: a length, a JSON header, and the data."""
    header, data = {}, b""
    for name, (kind, array) in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def only_tensor(path):
    content = Path(path).read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    ((name, entry),) = json.loads(content[8:end]).items()
    return name, entry["dtype"], entry["shape"], content[end:]


def upper_halves(array):
    return (array.view("u4") >> 16).astype("u2")


def test_bfloat16_in_safetensors_comes_back_as_bfloat16(tilewire):
    Path("in").write_bytes(safetensors_file(a=("BF16", upper_halves(A)), b=("F16", B.astype("f2"))))
    assert tilewire("run", "matmul", "in", "-o", "c.safetensors").exit_code == 0
    assert only_tensor("c.safetensors") == ("c", "BF16", [3, 2], upper_halves(A @ B).tobytes())


def test_float32_stays_float32(tilewire):
    content = safetensors_file(a=("F32", A), b=("F32", B))
    assert tilewire("run", "matmul", "-", "-o", "c.safetensors", input=content).exit_code == 0
    assert only_tensor("c.safetensors") == ("c", "F32", [3, 2], (A @ B).tobytes())


def test_bfloat16_in_npz(tilewire):
    np.savez("in.npz", a=A.astype(bfloat16), b=B.astype(bfloat16))
    assert tilewire("run", "matmul", "in.npz", "-o", "c.npz").exit_code == 0
    assert np.array_equal(np.load("c.npz")["c"], A @ B)


def test_other_formats_are_named(tilewire):
    np.save("a.npy", A)
    with zipfile.ZipFile("a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({}))
    Path("a.pkl").write_bytes(pickle.dumps({"a": A}))
    Path("a.gguf").write_bytes(b"GGUF" + bytes(40))
    Path("cut").write_bytes(safetensors_file(a=("F32", A))[:-1])
    expected = {
        "a.npy": "is a .npy file",
        "a.pt": "is a PyTorch checkpoint",
        "a.pkl": "is a pickle",
        "a.gguf": "is a GGUF file",
        "cut": "cannot be read as safetensors",
    }
    for name, cause in expected.items():
        result = tilewire("run", "matmul", name)
        assert (result.exit_code, f"{name}: {cause}" in result.stderr) == (2, True)


def test_integers_where_floats_are_meant_get_a_note(tilewire):
    np.savez("in.npz", a=upper_halves(A), b=B)
    assert "note: a holds uint16" in tilewire("run", "matmul", "in.npz").stderr


def test_a_misnamed_optional_array_gets_a_note(tilewire):
    np.savez("in.npz", x=A, weight=np.ones((4, 4)), old_window=A, bias=B)
    assert "if old_window is meant for it, rename it window" in (
        tilewire("run", "gdnc-conv", "in.npz").stderr
    )
    np.savez("in.npz", a=A, b=B, bias=B)
    assert tilewire("run", "matmul", "in.npz").stderr == ""


def test_a_safetensors_header_whose_length_spells_the_start_of_a_zip(tilewire):
    content = safetensors_file(a=("F32", A), b=("F32", B))
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end].ljust(int.from_bytes(b"PK", "little"))
    Path("in.safetensors").write_bytes(b"PK".ljust(8, b"\0") + header + content[end:])
    assert tilewire("run", "matmul", "in.safetensors", "-o", "out.npz").exit_code == 0
    assert np.array_equal(np.load("out.npz")["c"], A @ B)
