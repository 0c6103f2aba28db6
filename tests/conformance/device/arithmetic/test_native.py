"""The C kernel equals the NumPy model, and its build and cache fail safely."""

import shlex
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tilewire.errors import CannotCheckError, InputError
from tilewire_conformance.device.arithmetic import arithmetic_for, native
from tilewire_conformance.device.arithmetic.engines import Mode, NativeEngine, NumpyEngine
from tilewire_conformance.device.arithmetic.vector_unit import FUNCTIONS, apply

modes = st.builds(Mode, st.integers(1, 4), st.booleans())


@st.composite
def word_sources(draw):
    """Makers of random words with chosen exponents, short fractions (for ties) and zeros."""
    # 79..175 is the widest range that the kernel's floating-point path takes.
    lowest = draw(st.sampled_from([0, 1, 60, 78, 79, 120, 126, 172, 190, 250]))
    highest = min(255, lowest + draw(st.sampled_from([0, 1, 3, 14, 30, 96, 255])))
    mask = draw(st.sampled_from([0x7F_FFFF, 0x7F_0000, 0x60_0000, 0x44_2001, 0]))
    zeros = draw(st.sampled_from([0, 0.3, 0.95]))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))

    def make(*shape):
        exponents = random.integers(lowest, highest + 1, shape, np.uint32)
        exponents *= random.random(shape) >= zeros
        return random.integers(0, 2**32, shape, np.uint32) & (1 << 31 | mask) | exponents << 23

    return make


@pytest.fixture(scope="module")
def kernel(need):
    return native.load_native(need("cc"))


def assert_same(kernel, operation, left, right, before, *rest):
    got, expected = before.copy(), before.copy()
    getattr(kernel, operation)(left, right, got, *rest)
    getattr(NumpyEngine(), operation)(left, right, expected, *rest)
    assert_array_equal(got, expected)


@settings(max_examples=200)
@given(word_sources(), word_sources(), word_sources(), modes, st.tuples(*[st.integers(1, 40)] * 3))
def test_matmul_equals_the_model(kernel, left, right, dst, mode, shape):
    rows, inner, columns = shape
    operands = left(1, rows, inner), right(2, inner, columns), dst(2, rows, columns)
    assert_same(kernel, "matmul", *operands, np.array([[0, 1], [0, 0]]), mode)


@settings(max_examples=100)
@given(word_sources(), word_sources(), word_sources(), modes, st.integers(0, 999))
def test_elementwise_equals_the_model(kernel, left, right, dst, mode, size):
    for operation in ("multiply", "add"):
        assert_same(kernel, operation, left(size), right(size), dst(size), mode)


def test_a_product_into_a_cleared_dst_equals_the_model_for_every_pair_of_exponents(kernel):
    """Sixteen neighbours share their exponents, so the shortcut is taken wherever it applies."""
    exponents = np.indices((256, 256), np.uint32).reshape(2, -1).repeat(16, axis=1)
    rest = np.random.default_rng(0).integers(0, 2**32, exponents.shape, np.uint32) & 0x807F_FFFF
    left, right = exponents << 23 | rest
    assert_same(kernel, "multiply", left, right, np.zeros_like(left), Mode(4, False))


@given(word_sources(), word_sources(), word_sources(), modes, st.integers(2, 150))
def test_a_row_sum_equals_the_model(kernel, left, right, dst, mode, rows):
    operands = left(2, rows, 40), right(1, 40, 1), dst(2, rows, 1)
    assert_same(kernel, "matmul", *operands, np.array([[1, 0], [0, 0]]), mode)


@settings(max_examples=100)
@given(word_sources(), word_sources(), word_sources(), st.integers(0, 999))
def test_the_multiply_add_equals_the_model(kernel, left, right, dst, size):
    assert_same(kernel, "multiply_add", left(size), right(size), dst(size))


@given(word_sources(), st.sampled_from(list(FUNCTIONS)), st.integers(0, 999))
def test_each_vector_function_equals_the_model(kernel, words, name, size):
    got = words(size)
    expected = apply(name, got)
    kernel.function(name, got)
    assert_array_equal(got, expected)


@pytest.mark.parametrize("name", ["exp", "sigmoid", "silu"])
def test_the_shortcuts_equal_the_model_on_both_sides_of_their_limits(kernel, name):
    """Neighbours share a batch, so each stretch either takes a shortcut whole or not at all."""
    multiples = np.log(2) / 2 * np.arange(-260, 261)
    centres = np.float32([*multiples, -88, 88, -120 * np.log(2), 2.0**-126, 1e-30])
    got = (centres.view("u4")[:, None] + np.arange(-128, 128).astype("u4")).ravel()
    expected = apply(name, got)
    kernel.function(name, got)
    assert_array_equal(got, expected)


@given(word_sources(), st.integers(0, 99))
def test_a_copy_equals_an_addition_of_zero(words, size):
    unit, x = arithmetic_for("tensix"), words(size).view(np.float32)
    assert_array_equal(unit.copy(x).view("u4"), unit.add(x, 0).view("u4"))


@pytest.mark.parametrize("threads", ["1", "3"])
def test_ragged_blocks_on_threads_equal_the_model(kernel, monkeypatch, threads):
    monkeypatch.setenv("TILEWIRE_THREADS", threads)
    monkeypatch.setattr("tilewire_conformance.device.arithmetic.engines._CALL_PRODUCTS", 20)
    random = np.random.default_rng(1)
    shapes = (2, 131, 40), (1, 40, 261), (2, 131, 261)
    operands = [random.standard_normal(shape, np.float32).view("u4") for shape in shapes]
    assert_same(kernel, "matmul", *operands, np.array([[1, 0], [0, 0]]), Mode(1, False))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("TILEWIRE_NATIVE", raising=False)
    native._engine_from.cache_clear()  # another test in this process may have had the same CC
    return tmp_path / "cache/tilewire/kernels"


@pytest.fixture(scope="module")
def library(need, tmp_path_factory):
    """The kernel built without vector instructions beyond the platform's baseline."""
    command = [need("cc"), "-std=c11", "-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    return native._build(command, tmp_path_factory.mktemp("library"), "plain")


@pytest.fixture
def compiler(tmp_path, library):
    """A stand-in that reports the macros in a file, and counts the libraries that it hands out."""
    script = tmp_path / "my cc.sh"
    script.write_text(
        f'cd "$(dirname "$0")"\ncase "$*" in *-dM*) exec cat macros;; esac\n'
        f'echo >> builds\nfor last; do :; done\ncp {shlex.quote(str(library))} "$last"\n'
    )
    (tmp_path / "macros").write_text("#define __AVX2__ 1\n")
    return shlex.join(["sh", str(script)])


def builds(tmp_path):
    return len((tmp_path / "builds").read_text())


def test_it_is_built_once_into_a_private_folder(cache, compiler, tmp_path):
    for _ in range(2):
        assert isinstance(native.load_native(compiler), NativeEngine)
    assert builds(tmp_path) == len(list(cache.iterdir())) == 1
    assert cache.stat().st_mode & 0o777 == 0o700


def test_another_cpu_or_source_gets_its_own_build(cache, compiler, tmp_path, monkeypatch):
    native.load_native(compiler)
    (tmp_path / "macros").write_text("#define __AVX512F__ 1\n")
    native.load_native(compiler)
    (tmp_path / "other.c").write_text("")
    monkeypatch.setattr(native, "SOURCE_FOLDER", tmp_path)
    native.load_native(compiler)
    assert builds(tmp_path) == len(list(cache.iterdir())) == 3


def test_a_damaged_library_is_built_again(cache, compiler, tmp_path):
    native.load_native(compiler)
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    path.unlink()  # the loaded copy must stay whole
    path.write_bytes(whole[:5000])
    native.load_native(compiler)
    assert builds(tmp_path) == 2
    assert path.read_bytes() == whole


@pytest.mark.parametrize("level", ["kernels", "tilewire"])
def test_a_folder_that_others_can_write_is_not_used(cache, compiler, tmp_path, level):
    native.load_native(compiler)
    (cache if level == "kernels" else cache.parent).chmod(0o777)
    assert isinstance(native.load_native(compiler), NativeEngine)
    assert builds(tmp_path) == 2


def test_it_works_without_a_cache_folder(cache, compiler, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert isinstance(native.load_native(compiler), NativeEngine)


@pytest.mark.parametrize("edit", [("1.0f + 0x1p-14f", "1.0f"), ("0x3E2AAA28", "0x3E2BAA28")])
def test_a_kernel_that_gives_wrong_bits_is_refused(cache, need, tmp_path, monkeypatch, edit):
    for path in native.SOURCE_FOLDER.glob("*.[ch]"):
        (tmp_path / path.name).write_text(path.read_text().replace(*edit))
    monkeypatch.setattr(native, "SOURCE_FOLDER", tmp_path)
    monkeypatch.setattr(native, "_FLAGS", ("-O0", "-shared", "-fPIC"))
    monkeypatch.setattr(native, "_TARGETS", [()])
    with pytest.raises(CannotCheckError, match="wrong bits"):
        native.load_native(need("cc"))


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("no-such-compiler", "was not found"),
        (shutil.which("false"), "exit status 1"),
        (shutil.which("true"), "kernel.so"),
        ("'cc", "quotation"),
        (shlex.join([sys.executable, "-Sc", "raise SystemExit('error: full disk')"]), "full disk"),
    ],
    ids=["missing", "fails", "writes nothing", "unbalanced", "explains"],
)
def test_a_failed_build_falls_back_and_says_so_once(cache, monkeypatch, caplog, broken, cause):
    monkeypatch.setenv("CC", broken)
    for _ in range(2):
        assert arithmetic_for("tensix").matmul(np.full((1, 2), 3), np.full((2, 1), 5)) == 30
    (message,) = caplog.messages
    assert "using the NumPy model" in message
    assert cause in message


def test_the_model_can_be_forced(cache, monkeypatch, caplog):
    monkeypatch.setenv("TILEWIRE_NATIVE", "0")
    assert isinstance(native.default_engine(), NumpyEngine)
    assert not cache.exists()
    assert not caplog.messages


@pytest.mark.parametrize(("name", "value"), [("TILEWIRE_NATIVE", "no"), ("TILEWIRE_THREADS", "0")])
def test_a_bad_setting_is_named(kernel, monkeypatch, name, value):
    monkeypatch.delenv("TILEWIRE_NATIVE", raising=False)
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"{name}='{value}'"):
        arithmetic_for("tensix").matmul(np.ones((1, 1)), np.ones((1, 1)))
