"""Tell text from raw bytes, and hand text on in pieces of bounded size."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

from tilewire.files import text_encoding

_COLOUR = re.compile("\x1b\\[[0-9;?]*[A-Za-z]")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffd]")
_CONTAINERS = {
    b"\x1f\x8b\x08": "a gzip file",
    b"PK\x03\x04": "a zip archive",
    b"\x7fELF": "an ELF file",
    codecs.BOM_UTF32_LE + b"0\0\0\0": "UTF-32 text",
}


def container(start: bytes) -> str | None:
    """The name of a file format, such as gzip, whose bytes could be mistaken for raw blocks."""
    return next((name for magic, name in _CONTAINERS.items() if start.startswith(magic)), None)


def encoding_if_text(start: bytes) -> str | None:
    """The codec of a file that begins so, or None for raw bytes.

    A few stray characters do not make text binary: taken as text, a binary file gets an error,
    whereas the reverse mistake would decode the digits' own bytes.
    """
    for encoding in (text_encoding(start), "utf-16-le", "utf-16-be"):
        text = _COLOUR.sub("", start[:4096].decode(encoding, errors="replace")).rstrip("\0")
        mostly_ascii = 3 * len(text.encode("ascii", errors="ignore")) > len(text)
        if len(text) >= min(len(start) // 4, 16) and mostly_ascii:  # noqa: SIM102
            if 10 * len(_NOT_TEXT.findall(text)) <= len(text):
                return encoding
    return None


def pieces(chunks: Iterable[bytes], encoding: str) -> Iterator[tuple[int, str]]:
    """Text with the number of its first line. Only an overlong line is cut, between numbers."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    line, rest = 1, ""
    for chunk in chunks:
        text = rest + decoder.decode(chunk)
        cut = text.rfind("\n") + 1
        if not cut and len(text) > 1 << 18:
            cut = max(map(text.rfind, " ,;\t")) + 1 or len(text) // 8 * 8
        piece, rest = text[:cut], text[cut:]
        if piece:
            yield line, _cleaned(piece)
            line += piece.count("\n")
    if rest := (rest + decoder.decode(b"", final=True)).rstrip("\0\x1a"):
        yield line, _cleaned(rest)


def _cleaned(text: str) -> str:
    """Remove terminal colour codes, and the byte-order marks left by concatenating files."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\ufeff", "")
