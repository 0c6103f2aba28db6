"""`Header` and its bindings: how a family declares what its C headers must contain."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

from tilewire.errors import SchemaError
from tilewire.expr.nodes import TRUE, Expr, InputName, IntType
from tilewire.report import Evidence


class Parameter(NamedTuple):
    """A parameter of a C function, and the expression inputs that stand for it.

    The inputs depend on `kind`:

    - `scalar`: the input `name`.
    - `words`, `bytes`: `name[0]`, `name[1]` and so on.
    - `struct`, by pointer or by value: `name.member` for each of `members`. With a `word_count`
      it is an array of that many structs.
    - `layout`: the block's own bytes, as the bound struct or as words. The inputs are words.
    """

    name: str
    kind: Literal["scalar", "words", "bytes", "struct", "layout"] = "scalar"
    word_count: int = 0
    members: tuple[str, ...] = ()
    types: Mapping[str, IntType] = {}
    """The type of each of its inputs that is not `uint32_t`."""

    def __hash__(self) -> int:
        return hash((*self[:4], *self.types.items()))

    @property
    def inputs(self) -> list[InputName]:
        """The names of its inputs."""
        if self.kind in ("words", "bytes", "layout"):
            return [InputName(self.name, position=index) for index in range(self.word_count)]
        if self.word_count:
            owners = [f"{self.name}[{index}]" for index in range(self.word_count)]
            return [InputName(member, owner) for owner in owners for member in self.members]
        return [InputName(member, self.name) for member in self.members] or [InputName(self.name)]


class Counterpart(NamedTuple):
    """What a C function must compute, as expressions on its parameters."""

    parameters: tuple[Parameter, ...]
    returns: Expr | Mapping[str, Expr] | None
    """The value that it returns: each member's value for a struct, and None for `void`."""
    writes: Mapping[str, Expr] = {}
    """What it stores through pointers, by input name. Every other input must stay as it was."""
    requires: Expr = TRUE
    """The condition on the inputs under which the function must compute this."""
    precondition: str = ""
    """`requires` in words for the report, if it rules out arguments that a caller could pass."""


class Getter(NamedTuple):
    """Binds a C function that returns a field or an effective value.

    The function takes the block or, with `from_word`, just the word that holds the value. If
    the block classes keep that field in different places, the function must take the block and
    read each class's own.
    """

    value: str
    from_word: bool = False


class Packer(NamedTuple):
    """Binds a C function that takes these fields of one word, in order, and returns the word.

    It masks each to its width, as C packers do. `check` reports that as a hazard.
    """

    fields: Sequence[str]


class Setter(NamedTuple):
    """Binds a C function of (the block, values...) that stores each value in its field, in order.

    Every other bit of the block must stay as it was. It is proved for values that fit.
    """

    fields: Sequence[str]
    also: Mapping[str, int] = {}
    """Fields that it sets to a fixed value, such as an opcode."""
    as_stored: Collection[str] = ()
    """Big-endian fields whose argument the caller has already swapped."""


class Decoder(NamedTuple):
    """Binds a C function from the words to the header's struct, which it returns or `fills`."""

    fills: bool = False


class Encoder(NamedTuple):
    """Binds a C function of (the header's struct, words) that fills the words from the struct.

    It is proved for members that fit their fields.
    """


class Verdict(NamedTuple):
    """Binds a C function that returns whether every header-level rule holds."""


class OnWords(NamedTuple):
    """Wraps a binding whose C function takes words, although the header has a struct."""

    function: Any


class Configuration(NamedTuple):
    """One way to compile a header: a set of `-D` defines, and what follows from them."""

    name: str = "default"
    defines: Mapping[str, str] = {}
    constants: Mapping[str, int] = {}
    """The constants whose values depend on the configuration."""
    build: object = None
    """The build that formulas get as `build` when the header is compiled this way."""


@dataclass(frozen=True, eq=False)
class Header:
    """A C header that states the family's contract. `check` finds it by its file name."""

    file_name: str
    _: KW_ONLY
    prefixes: tuple[str, ...] = ("",)
    """The header holds those of the fields' C constants whose names start with one of these."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """The header's other integer constants, with their values."""
    functions: Mapping[str, Any] = field(default_factory=dict)
    """For each C function: a formula, a `Counterpart`, or a binding such as `Getter(...)`."""
    struct: Mapping[str, str] = field(default_factory=dict)
    """If the header passes blocks as a decoded struct: each member's field or effective value."""
    verdict_call: Sequence[str] = ()
    """If it has no `Verdict`: the predicate that kernels call, then the getters of its arguments.
    """
    configurations: Sequence[Configuration] = (Configuration(),)
    evidence: Evidence = Evidence.PROVED
    """TRANSCRIBED if the schema was written from a reading of the header, and binds only a part."""
    layout: str | Mapping[int, str] = ""
    """The C struct whose bytes are the block, as `struct desc`; or one for each variant's tag."""
    members: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """For a member of `layout` with no field of its name: its field, or its fields from bit 0 up.

    Their `c_shift` and `c_bits` count from the member's lowest bit.
    """
    swapped: Collection[str] = ()
    """Members of `layout` that hold big-endian values although their types do not say so."""
    complete: bool | None = None
    """Whether anything in the file that is not bound is a finding.

    It is, unless there is a `layout`.
    """
    skipped_arms: Collection[str] = ()
    """Directives such as `#ifdef BIG` that matter only to builds that you do not use."""
    word_bits: int = 32
    """The size of the register within which the C names count shifts and masks."""
    c_types: Mapping[str, str] = field(default_factory=dict)
    """The C type of each member of `layout` that no field type matches exactly, such as `bool`."""
    declared_at: tuple[str, int] = field(init=False, repr=False)
    """The file and line at which the schema calls `Header(...)`."""

    def __post_init__(self) -> None:
        if self.word_bits not in (8, 16, 32, 64):
            raise SchemaError(f"{self.file_name}: word_bits must be 8, 16, 32 or 64")
        names = self.layout.values() if isinstance(self.layout, Mapping) else [self.layout]
        if not all(isinstance(name, str) for name in names):
            raise SchemaError(f'{self.file_name}: layout must name a C type, as in "struct desc"')
        if isinstance(self.prefixes, list):
            object.__setattr__(self, "prefixes", tuple(self.prefixes))
        for option in ("swapped", "skipped_arms"):
            if isinstance(getattr(self, option), str):
                raise SchemaError(f"{self.file_name}: {option} takes a list of names")
        if not isinstance(self.c_types, Mapping):
            raise SchemaError(f'{self.file_name}: c_types takes a table, as in {{"on": "bool"}}')
        if self.swapped and not self.layout:
            raise SchemaError(f"{self.file_name}: swapped needs a layout")
        # Walk up past this method and the generated __init__ to the line that called Header(...).
        frame = inspect.currentframe()
        while frame and frame.f_back and frame.f_locals.get("self") is self:
            frame = frame.f_back
        place = (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
        object.__setattr__(self, "declared_at", place)

    @property
    def is_complete(self) -> bool:
        """Whether the schema claims the whole file."""
        if self.complete is None:
            return not self.layout and self.evidence is not Evidence.TRANSCRIBED
        return self.complete

    @property
    def member_fields(self) -> dict[str, tuple[str, ...]]:
        """`members`, with a tuple of fields for each."""
        return {m: (f,) if isinstance(f, str) else tuple(f) for m, f in self.members.items()}

    @property
    def converts(self) -> bool:
        """Whether the header's own functions turn words into `struct`, or `struct` into words."""
        return bool(self.bound_as(Decoder) or self.bound_as(Encoder))

    def bound_as(self, kind: type) -> dict[str, Any]:
        """The functions that are bound as one kind, such as `Getter`, also inside `OnWords`."""
        found = {n: d.function if isinstance(d, OnWords) else d for n, d in self.functions.items()}
        return {name: declared for name, declared in found.items() if isinstance(declared, kind)}
