"""The fast path: parse a large piece of plain hex words at once, with NumPy.

It reports no errors. For any other text it returns None, and the line parser reads that text or
says what is wrong with it.
"""

import numpy as np

_X, _GAP, _NEWLINE, _OTHER = 0x10, 0x20, 0x40, 0x80
_CODES = {
    **{ord(digit): int(digit, 16) for digit in "0123456789abcdefABCDEF"},
    **dict.fromkeys(b"xX", _X),
    **dict.fromkeys(b" \t,;|", _GAP),
    ord("\n"): _NEWLINE,
}
_TABLE = bytes(_CODES.get(byte, _OTHER) for byte in range(256))
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


def hex_words(
    text: str, word_count: int, held_words: int, *, bare_is_hex: bool, allows_narrow: bool
) -> bytes | None:
    """The words of whole lines, or None. `held_words` of the first block were already read.

    Without `allows_narrow`, a number that is spelt like a byte or a half also gives None.
    """
    if not text.isascii() or not text.endswith("\n"):
        return None
    coded = (b" " * 8 + text.encode()).translate(_TABLE)
    if _OTHER in coded:
        return None
    codes = np.frombuffer(coded, np.uint8)
    inside = codes < _GAP
    edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    lengths = ends - starts
    prefixed = np.zeros(len(starts), np.bool_)
    if _X in coded:
        prefixed = (codes[starts] == 0) & (codes[starts + 1] == _X)
        if np.count_nonzero(prefixed) != np.count_nonzero(codes == _X):
            return None
        lengths -= 2 * prefixed
    if not len(lengths) or lengths.min() < 1 or lengths.max() > 8:
        return None
    if not allows_narrow:
        is_narrow = (lengths == 2) | (lengths == 4)
        if (is_narrow & (~prefixed | (codes[ends - lengths] == 0))).any():
            return None

    line_ends = np.searchsorted(ends, np.flatnonzero(codes == _NEWLINE), "right") + held_words
    line_starts = np.concatenate(([held_words], line_ends[:-1]))
    within_a_block = line_starts % word_count + (line_ends - line_starts) <= word_count
    whole_blocks = (line_starts % word_count == 0) & (line_ends % word_count == 0)
    if not (within_a_block | whole_blocks).all():
        return None

    # The eight characters before each end, one to a byte; then squeeze out the empty nibbles.
    windows = np.ndarray((len(coded) - 7,), ">u8", coded, strides=(1,))
    values = windows[ends - 8].astype(np.uint64) & _MASKS[lengths]
    for shift, mask in ((4, 0x00FF00FF00FF00FF), (8, 0x0000FFFF0000FFFF), (16, 0xFFFFFFFF)):
        values |= values >> np.uint64(shift)
        values &= np.uint64(mask)
    if not bare_is_hex and (values[~prefixed] > 7).any():
        return None
    return bytes(values.astype("<u4").data)
