"""What must hold for a norm-role block whatever the core's schedule is."""

from tilewire.families.norm_role.blocks import Block, Kind
from tilewire.families.opcodes import NORM_ROLE_MAGIC
from tilewire.layout import Rules

MAX_STEPS = 160
MAX_MEMBERS = 8

RULES = Rules()


@RULES.device("Leave magic out, and it is filled in.")
def has_magic(b: Block) -> bool:
    """Word 0 is the norm role's magic."""
    return b.magic == NORM_ROLE_MAGIC


@RULES.device("Count the steps of a token from 0.")
def step_is_in_schedule(b: Block) -> bool:
    """The step is below 160, the length of the longest schedule."""
    return b.step < MAX_STEPS


@RULES.device("Use 1 for LOAD at step 0, and 2 for ADD after it.")
def only_first_step_loads(b: Block) -> bool:
    """Step 0 is a LOAD, and every later step is an ADD."""
    return b.kind == (Kind.ADD if b.step else Kind.LOAD)


@RULES.device("Set tile_cols to the cores times owned_cols.")
def cores_share_the_row(b: Block) -> bool:
    """tile_cols is 1 to 8 times owned_cols, which is not 0."""
    fits = any(b.tile_cols == cores * b.owned_cols for cores in range(1, MAX_MEMBERS + 1))
    return b.owned_cols != 0 and fits
