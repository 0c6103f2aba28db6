"""The versions of each of Foundry's headers, and the revisions at which a header may be in each.

The transcription has each header's newest version, and an older one is that less what came later.
Upstream's history is known for each file by itself. Where it is not known whether one file's change
came before another's, a revision allows both versions.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from tilewire.foundry import PROTOCOL
from tilewire_headers.check.facts import HeaderVersion
from tilewire_headers.foundry.transcribed import transcription


class _Change(NamedTuple):
    """One commit's change to a header."""

    added: str
    """The constants and functions that it adds. A name that ends in `*` is a prefix."""
    before: str
    """The revisions at which the header may be in the version just before it."""
    older_values: Mapping[str, int] = {}


_UNORDERED = "pinned d1d2baf 56bc343 d9105a9 b914f64 1f9084f"
# For each file: the revisions of its newest version, and its changes from the newest back.
_HISTORY = {
    "resident_gdn_protocol.h": (
        "pinned b914f64 1f9084f newest",
        [
            _Change("kGdnFlagDecaySwap", "d9105a9 1f9084f"),
            _Change("kGdnFlagStateRound kGdnStateRoundBias ftg_state_round_stored_bits", "56bc343"),
            _Change("kGdnConvBatch* ftg_conv_batch_rows ftg_conv_batch_is_supported", "d1d2baf"),
            _Change(
                "kGdnFlagConvBf16In kGdnBf16TileBytes kGdnFaceRowElements kGdnDramReadWindow "
                "ftg_widen_bf16 ftg_bf16_half_lane ftg_widen_face_row_at",
                "c12c377",
            ),
        ],
    ),
    "resident_gdnc_protocol.h": (
        "pinned d9105a9 b914f64 1f9084f newest",
        [_Change("kGdncDeltaFlagStateRound", "c12c377 d1d2baf 56bc343 d9105a9 b914f64")],
    ),
    "resident_queue_protocol.h": (
        f"{_UNORDERED} newest",
        [_Change("kTl*", f"{_UNORDERED} c12c377")],
    ),
    "resident_gdngate_protocol.h": (
        f"{_UNORDERED} newest",
        [
            _Change(
                "kGgTileHeads kGgTileElements kGgMaxTiles ftgg_tiles ftgg_element",
                f"{_UNORDERED} c12c377",
                {"kGgMaxHeads": 32, "kGgConstWords": 64, "kGgBlockBytes": 8256},
            )
        ],
    ),
}


@cache
def header_versions() -> dict[str, list[HeaderVersion]]:
    """By file name, the versions of each transcribed header, the newest first."""
    found = {file: [HeaderVersion(table)] for file, table in transcription().headers.items()}
    for file, (newest, changes) in _HISTORY.items():
        versions = found[file] = [found[file][0]._replace(revisions=_revisions(newest))]
        for change in changes:
            versions.append(_before(change, versions[-1]))
    return found


def _before(change: _Change, after: HeaderVersion) -> HeaderVersion:
    """The version of a header just before a change."""
    names = change.added.split()
    prefixes = tuple(name.removesuffix("*") for name in names if name.endswith("*"))
    added = {*names, *(name for name in after.constants if name.startswith(prefixes))}
    constants = {name: value for name, value in after.constants.items() if name not in added}
    later = after.later | added | change.older_values.keys()
    return HeaderVersion({**constants, **change.older_values}, _revisions(change.before), later)


def _revisions(names: str) -> list[str]:
    return [revision for revision in PROTOCOL.revisions if revision in names.split()]
