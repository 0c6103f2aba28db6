"""Generates the C testee's providers for a user's real headers, from each `Header` binding."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilewire.errors import CannotCheckError, InputError
from tilewire.expr.nodes import U32, ZERO, Expr, InputName, variables
from tilewire.files import PathLike, reading
from tilewire.layout import Configuration, Decoder, Encoder, Family, Getter, Header, Packer, Verdict
from tilewire.layout.binding import bound_structs, header_functions
from tilewire.layout.formulas import Formula
from tilewire.layout.rules import context_value
from tilewire.layout.variant import Variant
from tilewire.report import Evidence
from tilewire_conformance.testees.providers import ProviderEntry, Role, c_provider
from tilewire_conformance.testees.real_struct import loading, out_of_range, struct_providers
from tilewire_headers.check.signature import SignatureError, require_callable
from tilewire_headers.check.struct_compare import StructComparison
from tilewire_headers.check.struct_members import find_struct
from tilewire_headers.check.structs import mirrors_block, passed_structs
from tilewire_headers.generate.formulas import computations, context_inputs
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.types import CRecord, Pointer
from tilewire_headers.toolchain.finder import FileIndex


class RealHeader(NamedTuple):
    """A family's header binding, with the file that was found for it."""

    family: Family[Any]
    header: Header
    path: Path
    sha256: str


def runnable_headers(family: Family[Any], *, revised: bool = False) -> list[Header]:
    """The headers whose functions or structs the schema binds, so that a testee can call them.

    One folder holds one version of a header. A family such as `gdnc@1f9084f` therefore has none,
    unless `revised` says that the user chose a revision and so gives that revision's headers.
    """
    if family.revision and not revised:
        return []
    return [
        h for h in family.headers if h.evidence is Evidence.PROVED and (h.functions or h.layout)
    ]


def find_headers(
    folder: PathLike, families: Sequence[Family[Any]], *, revised: bool = False
) -> list[RealHeader]:
    """Every runnable header of these families, anywhere under `folder`. None may be missing."""
    if not Path(folder).is_dir():
        raise InputError(f"--headers {folder}: no such folder")
    wanted = [
        (family, header)
        for family in families
        for header in runnable_headers(family, revised=revised)
    ]
    if not wanted:
        raise CannotCheckError(
            "--headers was given, but none of these families binds a C function or a struct"
        )
    files = FileIndex([str(folder)]).files
    found = []
    for family, header in wanted:
        copies = {_sha256(path): path for path in sorted(files.get(header.file_name, ()))[::-1]}
        if not copies:
            raise CannotCheckError(
                f"{folder}: there is no {header.file_name}, which the {family.name} cases need; "
                "give the folder that has it, or choose other families with --family"
            )
        if len(copies) > 1:
            places = " and ".join(map(str, copies.values()))
            raise CannotCheckError(f"{places} differ; give a folder that has only one of them")
        found += [RealHeader(family, header, p.resolve(), digest) for digest, p in copies.items()]
    return found


def _sha256(path: Path) -> str:
    with reading(path) as stream:
        return hashlib.sha256(stream.read()).hexdigest()


def decoded_names(family: Family[Any], header: Header) -> list[str]:
    """The fields and effective values that a header's own functions and structs give."""
    in_struct = [*header.struct.values()] if header.bound_as(Decoder) or not header.converts else []
    for variant in (v for variants in bound_structs(family, header).values() for v in variants):
        in_struct += [name for name, s in variant.slots.items() if s.field.kind != "reserved"]
    return list(dict.fromkeys([*in_struct, *(g.value for g in header.bound_as(Getter).values())]))


def verdict_needs(family: Family[Any]) -> list[InputName]:
    """The build and descriptor values that the family's accept-or-refuse verdict depends on."""
    return context_inputs(*(r.expr for r in family.rules if r.level in family.verdict_levels))


class RealUnit:
    """The providers for one header under one configuration, which make one translation unit."""

    def __init__(self, real: RealHeader, configuration: Configuration, parsed: CHeader):
        self.family, self.header, self.configuration = real.family, real.header, configuration
        self._functions = parsed.functions
        self._counterparts = header_functions(real.family, real.header, configuration)
        """How each function is called. `tilewire check` proves them by the same plan."""
        for name, counterpart in self._counterparts.items():
            if name not in parsed.functions:
                raise CannotCheckError(f"{real.path}: has no function {name}; see `tilewire check`")
            try:
                require_callable(parsed.functions[name], counterpart)
            except SignatureError as error:
                raise CannotCheckError(f"{real.path}: {name}: {error}") from error
        self._decoder = next(iter(self.header.bound_as(Decoder)), None)
        self._structs: dict[CRecord, tuple[StructComparison, Sequence[Variant]]] = {}
        """The structs that are the block's own bytes, with their block classes."""
        for name, variants in bound_structs(self.family, self.header).items():
            record = find_struct(parsed, name)
            self._structs[record] = StructComparison(self.family, self.header, record), variants
        if self.header.converts:
            return
        for record in passed_structs(parsed, self._counterparts):
            if mirrors_block(comparison := StructComparison(self.family, self.header, record)):
                self._structs[record] = comparison, self.family.variants

    def providers(self, stem: str) -> Iterator[tuple[str, str]]:
        """Each provider's symbol and definition."""
        tables = [(list(self._entries()), []), *self._encoders()]
        for index, (entries, encode) in enumerate(table for table in tables if table[0]):
            symbol, name = f"{stem}_{index}", self.configuration.name
            yield (
                symbol,
                c_provider(symbol, self.family, entries, encode=encode, configuration=name),
            )
        bound = ((c, variant) for c, variants in self._structs.values() for variant in variants)
        for index, (comparison, variant) in enumerate(bound):
            symbol = f"{stem}_struct{index}"
            yield from struct_providers(comparison, variant, symbol, self.configuration.name)

    def _call(self, name: str, scalars: Sequence[str] = ()) -> tuple[CRecord | None, str]:
        """Write a C call of a function. Also return the struct that it takes as `block`, if any."""
        struct, arguments, waiting = None, [], iter(scalars)
        ctypes = self._functions[name].parameters.values()
        for ctype, parameter in zip(ctypes, self._counterparts[name].parameters, strict=True):
            if isinstance(target := ctype.target if isinstance(ctype, Pointer) else ctype, CRecord):
                struct = target
                arguments.append("&block" if isinstance(ctype, Pointer) else "block")
            else:
                arguments.append(next(waiting) if parameter.kind == "scalar" else "words")
        return struct, f"{name}({', '.join(arguments)})"

    def _decoding(self) -> str:
        """C statements that declare `block` and fill it with the header's own decoder."""
        assert self._decoder
        struct, call = self._call(self._decoder)
        result = self._functions[self._decoder].result
        return f"{struct} block; {call}; " if struct else f"{result} block = {call}; "

    def _calling(self, name: str, scalars: Sequence[str] = ()) -> str | None:
        """C statements that return a function's result, or None if it cannot be called.

        That is so if it takes a struct which the header gives no way to fill. Filling it with
        tilewire's own decoder would not test the header.
        """
        struct, call = self._call(name, scalars)
        returns = self._counterparts[name].returns
        result = f"return ({returns.type if isinstance(returns, Expr) else U32}){call};"
        if struct is None:
            return result
        if struct in self._structs:
            return loading(struct, self.family.word_count) + result
        return self._decoding() + result if self._decoder else None

    def _role(self, role: Role, function: str) -> Role:
        returns = self._counterparts[function].returns
        return role.of_type(returns.type) if isinstance(returns, Expr) else role

    def _entry(
        self,
        role: Role,
        name: str,
        code: str | None,
        needs: Sequence[InputName] = (),
        count: int = 0,
    ) -> Iterator[ProviderEntry]:
        """Yield an entry, if it has code and the configuration fixes all that it needs."""
        fixed = [context_value(need, self.configuration.build, None) for need in needs]
        if code and None not in fixed:
            yield ProviderEntry(
                role, name, code, "", needs, count, [int(value or 0) for value in fixed]
            )

    def _word_of(self, value: str) -> str:
        """A C expression for the word that holds a value, for a getter that takes that word."""
        variant = next(v for v in self.family.variants if value in (*v.slots, *v.effective))
        read = variables(variant.on_words(variant.value(value), self.family.words))[0]
        if self.header.word_bits == U32.bits:
            return read.name
        low = self.family.words.index(read) // 2 * 2
        return f"((uint64_t)words[{low + 1}] << 32 | words[{low}])"

    def _entries(self) -> Iterator[ProviderEntry]:
        types = {name: s.type for v in self.family.variants for name, s in v.slots.items()}
        decoded = self.header.struct if self._decoder else {}
        for member, value in decoded.items():
            kind = types.get(value, U32)
            reading = f"{self._decoding()}return ({kind})block.{member};"
            yield ProviderEntry(Role.VALUE.of_type(kind), value, reading)
        for name, getter in self.header.bound_as(Getter).items():
            code = self._calling(name, [self._word_of(getter.value)] if getter.from_word else [])
            yield from self._entry(self._role(Role.VALUE, name), getter.value, code)
        needs = verdict_needs(self.family)
        for name in self.header.bound_as(Verdict):
            yield from self._entry(Role.VERDICT, "", self._calling(name), needs)
        if self.header.verdict_call:
            predicate, *getters = self.header.verdict_call
            values = [
                f"{name}({self._word_of(self.header.bound_as(Getter)[name].value)})"
                for name in getters
            ]
            yield from self._entry(Role.VERDICT, "", self._calling(predicate, values), needs)
        for name, formula in self.header.bound_as(Formula).items():
            yield from self._formula(name, formula)

    def _formula(self, name: str, formula: Formula[..., Any]) -> Iterator[ProviderEntry]:
        items = [item for item in computations(self.family) if item.formula is formula]
        if not items:
            return
        needs, count = context_inputs(*(item.value for item in items)), len(items[0].arguments)
        code = self._calling(name, [f"inputs[{len(needs) + index}]" for index in range(count)])
        yield from self._entry(self._role(Role.FORMULA, name), items[0].name, code, needs, count)

    def _encoders(self) -> Iterator[tuple[list[ProviderEntry], list[str]]]:
        """For each packer and encoder of the header, its fields' entries and its C statements."""
        slots = {name: slot for v in self.family.variants[::-1] for name, slot in v.slots.items()}

        def table(
            names: Sequence[str], spelling: str, body: list[str]
        ) -> tuple[list[ProviderEntry], list[str]]:
            # C packers mask. Whether a value is refused is not theirs to answer.
            too_wide = [out_of_range(slots[name], f"fields[{i}]") for i, name in enumerate(names)]
            return [
                ProviderEntry(Role.FIELD.of_type(slots[name].type), name, "break;")
                for name in names
            ], [
                f"if ({' || '.join(['strict', spelling, *too_wide])}) return TESTEE_NOT_MINE;",
                *body,
                "return TESTEE_ENCODED;",
            ]

        for name, packer in self.header.bound_as(Packer).items():
            _, call = self._call(name, [f"fields[{index}]" for index in range(len(packer.fields))])
            clear = f"for (size_t i = 0; i < {self.family.word_count}; i++) words[i] = 0;"
            size = self.header.word_bits // 8
            first = min(slots[packer.fields[0]].stored(ZERO)) * 4 // size * size // 4
            store = (
                f"const uint64_t word = {call}; __builtin_memcpy(words + {first}, &word, {size});"
            )
            yield table(packer.fields, "!canonical", [clear, store])
        for name in self.header.bound_as(Encoder):
            struct, call = self._call(name)
            filled = [f"block.{m} = fields[{i}];" for i, m in enumerate(self.header.struct)]
            body = [f"static {struct} block;", *filled, f"{call};"]
            yield table(list(self.header.struct.values()), "canonical", body)
