"""How a family says what its C headers must contain."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

from tilewire.expr.nodes import TRUE, Expr, Input
from tilewire.report import Evidence


class Parameter(NamedTuple):
    """A C function's parameter, and so the names of the inputs that stand for it.

    A `scalar` is the input `name`; `words` are `name[0]`, `name[1]` and so on; a `struct`, by
    pointer or by value, is `name.member` for each of `members`.
    """

    name: str
    kind: Literal["scalar", "words", "struct"] = "scalar"
    word_count: int = 0
    members: tuple[str, ...] = ()

    @property
    def inputs(self) -> list[Input]:
        """The names of its inputs."""
        if self.kind == "words":
            return [Input(self.name, position=index) for index in range(self.word_count)]
        return [Input(member, self.name) for member in self.members] or [Input(self.name)]


class Counterpart(NamedTuple):
    """What a C function must compute, as expressions on its parameters."""

    parameters: tuple[Parameter, ...]
    returns: Expr | Mapping[str, Expr] | None
    """Its value; for a struct, the value of each member; None for `void`."""
    writes: Mapping[str, Expr] = {}
    """What it stores through pointers, by input name. Every other input must stay as it was."""
    requires: Expr = TRUE
    """The inputs for which that must hold."""


class Getter(NamedTuple):
    """A function that gives a field or an effective value, from the block or from its one word."""

    value: str
    from_word: bool = False


class Packer(NamedTuple):
    """A function that takes these fields of one word, in order, and gives the word.

    It masks each to its width, as C packers do. `check` reports that as a hazard.
    """

    fields: Sequence[str]


class Decoder(NamedTuple):
    """A function from the words to the header's struct, which it returns or else fills."""

    fills: bool = False


class Encoder(NamedTuple):
    """A function of (the header's struct, words) that fills the words from members that fit."""


class Verdict(NamedTuple):
    """A function that gives whether every header-level rule holds."""


class OnWords(NamedTuple):
    """Wraps a function that takes the block as words although the header has a struct."""

    function: Any


class Configuration(NamedTuple):
    """One way to compile a header."""

    name: str = "default"
    defines: Mapping[str, str] = {}
    constants: Mapping[str, int] = {}
    """The constants whose values depend on the configuration."""
    build: object = None
    """What a formula's `build` parameter is, in such a translation unit."""


@dataclass(frozen=True, eq=False)
class Header:
    """A C header that states the family's contract. `check` finds it by its file name."""

    file_name: str
    _: KW_ONLY
    prefixes: tuple[str, ...] = ("",)
    """It holds those C names of the fields that start with one of these."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """Its other integer constants."""
    functions: Mapping[str, Any] = field(default_factory=dict)
    """For each C function: a formula, a Counterpart, or one of the kinds in this module."""
    struct: Mapping[str, str] = field(default_factory=dict)
    """For each member of the struct in which it passes a block: the field or effective value."""
    verdict_call: Sequence[str] = ()
    """With no `Verdict`: the predicate that kernels call, then the getters of its arguments."""
    configurations: Sequence[Configuration] = (Configuration(),)
    evidence: Evidence = Evidence.PROVED
    """TRANSCRIBED if the schema was written from a reading of the header, and binds only a part."""

    def bound_as(self, kind: type) -> dict[str, Any]:
        """The functions that are bound as one kind, such as `Getter`, also inside `OnWords`."""
        found = {n: d.function if isinstance(d, OnWords) else d for n, d in self.functions.items()}
        return {name: declared for name, declared in found.items() if isinstance(declared, kind)}
