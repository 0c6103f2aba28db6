"""The sixteen words of a top-k or sample block."""

from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int32ul

from tilewire.families.streaming import double_buffered, run_depth
from tilewire.layout import Field, effective


def _word(word_index: int, meaning: str, c_name: str) -> Field:
    return Field(word_index, meaning, c_word=f"kTopk{c_name}")


def _address(word_index: int, meaning: str, c_name: str, zero_means: str = "") -> Field:
    return Field(
        word_index, meaning, kind="address", zero_means=zero_means, c_word=f"kTopk{c_name}"
    )


def _flag(bit: int, meaning: str, c_name: str) -> Field:
    return Field(12, meaning, bit=bit, c_word="kTopkFlags", c_bits=f"kTopkFlag{c_name}")


class Block(NamedTuple):
    """Select a row's largest logits, or draw a token from them. Sampling reads words 7-11 only."""

    # fmt: off
    tile_count: Annotated[int, Int32ul, _word(0, "Wt: the vocabulary in tiles", "TileCount")] = 0
    row: Annotated[int, Int32ul, _word(1, "The tile row that holds the logits", "Row")] = 0
    select_count: Annotated[int, Int32ul, _word(2, "N: pairs to keep", "SelectCount")] = 0
    depth: Annotated[int, Int32ul, Field(
        3, "Tiles in one fetch; the device takes 1 unless it divides Wt", zero_means="1",
        effective="fetch_depth", c_word="kTopkDepth")] = 1
    logits_x: Annotated[int, Int32ul, _word(4, "NoC x of the logits", "LogitsX")] = 0
    logits_y: Annotated[int, Int32ul, _word(5, "NoC y of the logits", "LogitsY")] = 0
    logits_address: Annotated[int, Int32ul, _address(6, "The logits, in bf16", "LogitsBase")] = 0
    result_address: Annotated[int, Int32ul, _address(
        7, "The result block, in this core's L1", "ResultAddress")] = 0
    state_address: Annotated[int, Int32ul, _address(
        8, "The sampler's state, in this core's L1", "StateAddress")] = 0
    token_x: Annotated[int, Int32ul, _word(9, "NoC x of the token slot", "TokenOutX")] = 0
    token_y: Annotated[int, Int32ul, _word(10, "NoC y of the token slot", "TokenOutY")] = 0
    token_address: Annotated[int, Int32ul, _address(
        11, "16 bytes that receive the token", "TokenOutBase", "no slot")] = 0
    drain_only: Annotated[int, Bit, _flag(0, "Read the logits and keep no pairs", "DrainOnly")] = 0
    tail_stats: Annotated[int, Bit, _flag(1, "Count the logits into bins", "TailStats")] = 0
    red_drop_helper: Annotated[int, Bit, _flag(
        2, "Fault: leave out every fourth tile", "RedDropHelper")] = 0
    unused_flags: Annotated[int, BitsInteger(29), Field(
        12, "Unassigned", bit=3, kind="reserved", c_word="kTopkFlags")] = 0
    tail_bins: Annotated[int, Int32ul, _word(13, "B: the keys of tail_stats", "TailBins")] = 0
    rows: Annotated[int, Int32ul, Field(
        14, "Rows to select from, each into its own result block", zero_means="1",
        effective="result_rows", c_word="kTopkRows")] = 0
    helper_address: Annotated[int, Int32ul, _address(
        15, "Scratch in L1 that speeds the scan up", "HelperArea", "none")] = 0
    # fmt: on

    @effective
    def fetch_depth(self) -> int:
        """The depth that the device uses."""
        return run_depth(self.depth, self.tile_count)

    @effective
    def result_rows(self) -> int:
        """The result blocks that top-k fills."""
        return self.rows or 1

    @effective
    def uses_helper(self) -> bool:
        """Whether the scan uses the helper area."""
        return self.helper_address != 0 and self.drain_only | self.tail_stats == 0


class Build(NamedTuple):
    """A top-k program on a core. A rule that reads a value left as None is not evaluated."""

    depth: int | None = None
    """The depth that the logits' buffer was placed for."""

    @property
    def logits_pages(self) -> int | None:
        """The pages of that buffer."""
        return double_buffered(self.depth)


BUILDS = {"topk": Build()}
