"""Real headers as providers for the C testee, following each family's `Header` binding."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilewire.errors import CannotCheckError, InputError
from tilewire.expr.nodes import Input, variables
from tilewire.files import PathLike, reading
from tilewire.layout import Configuration, Decoder, Encoder, Family, Getter, Header, Packer, Verdict
from tilewire.layout.binding import header_functions
from tilewire.layout.formulas import Formula
from tilewire.layout.rules import context_value
from tilewire.report import Evidence
from tilewire_conformance.testees.glue import Entry, Role, c_provider
from tilewire_headers.check.signature import SignatureError, require_callable
from tilewire_headers.generate.formulas import computations, context_inputs
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.types import Pointer
from tilewire_headers.toolchain.finder import Tree


class RealHeader(NamedTuple):
    """A family's header, where it was found."""

    family: Family[Any]
    header: Header
    path: Path
    sha256: str


def runnable_headers(family: Family[Any]) -> list[Header]:
    """The headers whose functions the schema binds. A later revision's is not the pinned one."""
    whole = [h for h in family.headers if h.evidence is Evidence.PROVED and h.functions]
    return [] if family.revision else whole


def find_headers(folder: PathLike, families: Sequence[Family[Any]]) -> list[RealHeader]:
    """Every runnable header of these families, anywhere under `folder`. None may be missing."""
    if not Path(folder).is_dir():
        raise InputError(f"--headers {folder}: no such folder")
    wanted = [(family, header) for family in families for header in runnable_headers(family)]
    if not wanted:
        raise CannotCheckError("--headers was given, but none of these families binds a C function")
    files = Tree([str(folder)]).files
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


def decoded_names(header: Header) -> list[str]:
    """The fields and effective values that a header's own functions give."""
    in_struct = header.struct.values() if header.bound_as(Decoder) else ()
    return list(dict.fromkeys([*in_struct, *(g.value for g in header.bound_as(Getter).values())]))


def verdict_needs(family: Family[Any]) -> list[Input]:
    """What the verdict reads from outside the block."""
    return context_inputs(*(r.expr for r in family.rules if r.level in family.verdict_levels))


class RealUnit:
    """One header under one configuration, which is one translation unit."""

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
        self._of = self.header.bound_as
        self._decoder = next(iter(self._of(Decoder)), None)

    def providers(self, stem: str) -> Iterator[tuple[str, str]]:
        """Each provider's symbol and definition."""
        tables = [(list(self._entries()), []), *self._encoders()]
        for index, (entries, encode) in enumerate(table for table in tables if table[0]):
            symbol, name = f"{stem}_{index}", self.configuration.name
            yield (
                symbol,
                c_provider(symbol, self.family, entries, encode=encode, configuration=name),
            )

    def _call(self, name: str, scalars: Sequence[str] = ()) -> tuple[str | None, str]:
        """The type of `block` if the function takes it, and a call on it, `words` and `scalars`."""
        struct, arguments, waiting = None, [], iter(scalars)
        ctypes = self._functions[name].parameters.values()
        for ctype, parameter in zip(ctypes, self._counterparts[name].parameters, strict=True):
            if parameter.kind == "struct":
                struct = str(ctype.target if isinstance(ctype, Pointer) else ctype)
                arguments.append("&block" if isinstance(ctype, Pointer) else "block")
            else:
                arguments.append("words" if parameter.kind == "words" else next(waiting))
        return struct, f"{name}({', '.join(arguments)})"

    def _decoding(self) -> str:
        assert self._decoder
        struct, call = self._call(self._decoder)
        result = self._functions[self._decoder].result
        return f"{struct} block; {call}; " if struct else f"{result} block = {call}; "

    def _calling(self, name: str, scalars: Sequence[str] = ()) -> str | None:
        """Statements that return a call's result. None if our own decoding would be half of it."""
        struct, call = self._call(name, scalars)
        if struct and not self._decoder:
            return None
        return f"{self._decoding() if struct else ''}return {call};"

    def _entry(
        self, role: Role, name: str, code: str | None, needs: Sequence[Input] = (), count: int = 0
    ) -> Iterator[Entry]:
        fixed = [context_value(need, self.configuration.build, None) for need in needs]
        if code and None not in fixed:
            yield Entry(role, name, code, "", needs, count, [int(value or 0) for value in fixed])

    def _word_of(self, value: str) -> str:
        variant = next(v for v in self.family.variants if value in (*v.slots, *v.effective))
        return variables(variant.on_words(variant.value(value), self.family.words))[0].name

    def _entries(self) -> Iterator[Entry]:
        for member, value in self.header.struct.items() if self._decoder else ():
            yield Entry(Role.VALUE, value, f"{self._decoding()}return block.{member};")
        for name, getter in self._of(Getter).items():
            code = self._calling(name, [self._word_of(getter.value)] if getter.from_word else [])
            yield from self._entry(Role.VALUE, getter.value, code)
        needs = verdict_needs(self.family)
        for name in self._of(Verdict):
            yield from self._entry(Role.VERDICT, "", self._calling(name), needs)
        if self.header.verdict_call:
            predicate, *getters = self.header.verdict_call
            values = [f"{name}({self._word_of(self._of(Getter)[name].value)})" for name in getters]
            yield from self._entry(Role.VERDICT, "", self._calling(predicate, values), needs)
        for name, formula in self._of(Formula).items():
            yield from self._formula(name, formula)

    def _formula(self, name: str, formula: Formula[..., Any]) -> Iterator[Entry]:
        items = [item for item in computations(self.family) if item.formula is formula]
        for item in items[:1]:
            needs = context_inputs(*(each.value for each in items))
            arguments = [f"inputs[{len(needs) + index}]" for index in range(len(item.arguments))]
            code = self._calling(name, arguments)
            yield from self._entry(Role.FORMULA, item.name, code, needs, len(item.arguments))

    def _encoders(self) -> Iterator[tuple[list[Entry], list[str]]]:
        slots = {name: slot for v in self.family.variants[::-1] for name, slot in v.slots.items()}

        def table(
            names: Sequence[str], spelling: str, body: list[str]
        ) -> tuple[list[Entry], list[str]]:
            # C packers mask. Whether a value is refused is not theirs to answer.
            too_wide = [f"fields[{i}] > {slots[name].maximum}u" for i, name in enumerate(names)]
            return [Entry(Role.FIELD, name, "break;") for name in names], [
                f"if ({' || '.join(['strict', spelling, *too_wide])}) return TESTEE_NOT_MINE;",
                *body,
                "return TESTEE_ENCODED;",
            ]

        for name, packer in self._of(Packer).items():
            _, call = self._call(name, [f"fields[{index}]" for index in range(len(packer.fields))])
            clear = f"for (size_t i = 0; i < {self.family.word_count}; i++) words[i] = 0;"
            store = f"words[{slots[packer.fields[0]].word_index}] = {call};"
            yield table(packer.fields, "!canonical", [clear, store])
        for name in self._of(Encoder):
            struct, call = self._call(name)
            filled = [f"block.{m} = fields[{i}];" for i, m in enumerate(self.header.struct)]
            body = [f"static {struct} block;", *filled, f"{call};"]
            yield table(list(self.header.struct.values()), "canonical", body)
