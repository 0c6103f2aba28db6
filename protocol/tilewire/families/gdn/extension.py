"""The extension block, which follows a block of several rows and says where each state goes."""

import struct
from collections.abc import Sequence

from tilewire.errors import InputError
from tilewire.families.gdn.addresses import state_bytes
from tilewire.families.gdn.blocks import Conv, Delta
from tilewire.families.gdn.rules import MAX_ROWS
from tilewire.families.queue import DRAM_ALIGNMENT, DRAM_BANK_BYTES
from tilewire.layout.fields import checked

_WORDS = struct.Struct(f"<{MAX_ROWS}I")


def encode_extension(block: Conv | Delta, targets: Sequence[int]) -> bytes:
    """The 64 bytes that follow a block of several rows.

    `targets[r]` is the address, in the state's bank, that gets the whole window or state after
    row r. The targets override both writing in place and STATE_OUT.
    """
    if not block.has_extension:
        raise InputError("gdn: a block of one row has no extension; use state_out")
    if len(targets) != block.rows or block.rows > MAX_ROWS:
        raise InputError(
            f"gdn: the block has {block.rows} rows, and an extension has one target for each "
            f"of at most {MAX_ROWS}; got {len(targets)}"
        )
    last = max(DRAM_BANK_BYTES - state_bytes(block), 0)
    words = [checked(f"gdn: the target of row {row}", at, last) for row, at in enumerate(targets)]
    for row, address in enumerate(words):
        if address % DRAM_ALIGNMENT:
            raise InputError(
                f"gdn: the target of row {row}, {address:#x}, is not a multiple of {DRAM_ALIGNMENT}"
            )
    return _WORDS.pack(*words, *[0] * (MAX_ROWS - len(words)))


def decode_extension(block: Conv | Delta, raw: bytes) -> tuple[int, ...]:
    """The target of each of the block's rows."""
    if len(raw) != _WORDS.size:
        raise InputError(f"gdn: an extension block is {_WORDS.size} bytes, got {len(raw)}")
    return _WORDS.unpack(raw)[: block.rows]
