"""The rule that `--program` adds: a descriptor's opcode must be one that the program implements."""

from collections.abc import Iterable

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Operator
from tilewire.layout import Level
from tilewire.layout.rules import Rule
from tilewire.protocol import Meaning


def program_rule(opcodes: Iterable[Meaning], program: str, descriptor_type: type) -> Rule:
    """The rule that a descriptor's opcode is one that this program implements."""
    numbers = [meaning.number for meaning in opcodes if program in meaning.programs]
    tests = (e.binary(Operator.EQ, e.var("opcode"), e.const(number)) for number in numbers)
    return Rule(
        e.any_of(tests),
        "opcode-is-in-program",
        Level.DEVICE,
        descriptor_type,
        f"The {program} program implements the opcode.",
        "Send it to a core that runs its program.",
    )
