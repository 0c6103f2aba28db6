"""The words in the fixtures, and a way to read text as a dump."""

import struct

from tilewire.dumps import Dump, Hints

WORDS = [
    *(0x4041002, 0x100020, 0, 1, 0x10000000, 0x10200000, 2, 0x20000000),
    *(3, 0xB0000000, 0x1000, 0, 0x280, 0x20800000, 0x10, 0),
]
RAW = struct.pack("<16I", *WORDS)


def spelt(form, separator=" ", words=WORDS):
    return separator.join(form.format(word) for word in words)


def dump_of(folder, content, word_count=16, word_names=(), **hints):
    path = folder / "dump"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Dump(path, word_count=word_count, word_names=word_names, hints=Hints(**hints))
