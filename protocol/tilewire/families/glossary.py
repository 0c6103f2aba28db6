"""The words of Foundry that its families' fields and rules use. `gen docs` prints them."""

GLOSSARY = {
    "Tile": "32 x 32 numbers, stored as four faces of 16 x 16",
    "Band, strip": "One row of tiles, which holds 32 rows of a tensor",
    "L1": "A core's local memory",
    "NoC": "The network on the chip. It gives each core and DRAM bank coordinates (x, y)",
    "Reader, writer": "The processors of a core that fetch tiles and store the results",
    "DST": "The accumulator in which a core computes",
    "Buffer, page": "A circular buffer in L1, and the room for one tile in it",
    "Placed for": "The host sizes the buffers for one shape when it loads a program",
    "Depth": "How many tiles the reader fetches at once",
    "Slice": "The heads or columns that one core works on, when several share an op",
    "Bfp8_b, Bfp4_b": "Tile formats in which 16 numbers share an exponent",
    "red_ flags": "Deliberate faults, with which Foundry's tests show that they can fail",
    "Upstream": "Foundry itself",
    "Ornith": "The language model that Foundry ships. Builds called `ornith` have its shapes",
}
