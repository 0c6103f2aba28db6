"""What each compiled testee needs."""

import pytest


def require(testee, need):
    """Skip unless the testee can be built."""
    if testee == "rv32":
        pytest.importorskip("ziglang")
        pytest.importorskip("unicorn")
    need({"cpp": "c++", "rust": "rustc"}.get(testee, "cc"))
