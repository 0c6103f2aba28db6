"""gdnc at upstream's revision c12c377, where DELTA has TABLE and does not have STATE_ROUND."""

from tilewire.families.gdnc.later import Delta, with_tables
from tilewire.layout import Rules

_rules = Rules()


@_rules.hazard("Clear state_round, or run a kernel from revision 1f9084f or later.")
def revision_has_state_round(b: Delta) -> bool:
    """STATE_ROUND is clear. A kernel of this revision would ignore it."""
    return b.state_round == 0


AT_C12C377 = with_tables("gdnc@c12c377", "gdnc with upstream's later TABLE flag", _rules)
