"""The shape argument that the `tune` commands share."""

import re

from tilewire.errors import InputError


def parse_shape(text: str, axes: str) -> tuple[int, int, int]:
    """Three positive sizes from text such as `64x128x32`. `axes` names them for the error."""
    size = r"\s*0*([1-9][0-9]{0,9})\s*"
    match = re.fullmatch("[xX,\N{MULTIPLICATION SIGN}]".join([size] * 3), text)
    if not match:
        raise InputError(f"shape {text!r}: expected three positive integers, as {axes}")
    return int(match[1]), int(match[2]), int(match[3])
