"""One header under one build configuration."""

import hashlib
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from tilewire.errors import CannotCheckError
from tilewire.files import PathLike
from tilewire_headers.findings import Place
from tilewire_headers.reader.conditionals import Arm, arms_of
from tilewire_headers.reader.declarations import split_declarations
from tilewire_headers.reader.preprocess import Source, load, preprocess
from tilewire_headers.reader.scope import Function, Scope
from tilewire_headers.reader.token_heuristics import likely_name, may_be_integer, sign_of_cpp
from tilewire_headers.reader.tokens import names_in
from tilewire_headers.reader.types import Integer, Record
from tilewire_headers.reader.unit import Answer, Question, Unit
from tilewire_headers.toolchain.compiler import Options
from tilewire_headers.toolchain.targets import Build, describe_build

_STANDARD_NAME = re.compile(r"u?int(?:\d+|ptr)_t|U?INT\d+_(?:C|MAX|MIN)|size_t|bool|offsetof")
_STANDARD_INCLUDES = ("-include", "stdint.h", "-include", "stddef.h", "-include", "stdbool.h")
_HAS_NO_VALUE = re.compile("undeclared|incomplete|undefined|wider than|implicit decl")
_ARITHMETIC = re.compile(r"(?:(?:\d+|0[xX][\da-fA-F]+)[uUlL]*\b|[-+*/%&|^~<>() ])+")


class Constant(NamedTuple):
    """An integer that the header names, with the compiler's value for it."""

    name: str
    value: int
    kind: Literal["macro", "enumerator", "variable"]
    place: Place
    type: Integer


class Problem(NamedTuple):
    """Something in a header that could not be read, or that is wrong in itself."""

    kind: Literal["unreadable", "assertion", "shadowed"]
    name: str
    place: Place
    reason: str


class CHeader:
    """What a translation unit sees after including one header. Make one with `read_header`."""

    def __init__(self, source: Source, options: Options) -> None:
        self.name, self.source, self.options = source.name, source, options
        self.unit = Unit(
            source.name,
            split_declarations(source.tokens),
            options,
            clang="__clang__" in source.macros,
        )
        self.macros = {
            name: macro
            for name, macro in source.macros.items()
            if macro.place.file not in source.system_files
        }
        """The macros of the header, of the project's files that it includes, and of `-D`."""
        self.enumerators: dict[str, Constant] = {}
        self.visible: dict[str, Constant] = {}
        """Every enumerator and integer macro, with those of the project's included files."""
        self.unevaluated: dict[str, str] = {}
        """Macros that look like integers but have no value, with the reason."""
        self._evaluate()

    @property
    def sha256(self) -> str:
        """The hash of the file, with line ends and any byte-order mark normalised."""
        data = self.source.data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        return hashlib.sha256(data).hexdigest()

    @cached_property
    def build(self) -> Build:
        """The compiler and target with which it was read."""
        bodies = {name: m.body for name, m in self.source.macros.items() if name[0] == "_"}
        return describe_build(self.options.target, bodies)

    @property
    def missing_includes(self) -> dict[str, Place]:
        """The includes that were not found and were read as empty."""
        return self.source.missing

    @cached_property
    def constants(self) -> dict[str, Constant]:
        """The enumerators and integer macros of the file itself, in its order."""
        own = [c for c in self.visible.values() if c.place.file == self.name]
        return {c.name: c for c in sorted(own, key=lambda c: c.place.line)}

    @cached_property
    def scope(self) -> Scope:
        """Its types, functions and variables. The first use runs the compiler once more."""
        return Scope(self.unit, self.source.system_files, self._mentioned)

    @cached_property
    def variables(self) -> dict[str, Constant]:
        """Its `const` integer variables, which serve as constants too."""
        if not any(
            d.body_start is None and {"const", "="} <= set(d.texts) for d in self.unit.declarations
        ):
            return {}  # which spares a run of the compiler
        found = {
            name: entity.declaration.place
            for name, entity in self.scope.objects.items()
            if self.is_project(entity.declaration.place)
            and entity.node.init
            and entity.node.quals == ["const"]
            and isinstance(self.scope.object_types.get(name), Integer)
        }
        answers = self.unit.ask(map(Question, found)) if found else {}
        return {
            name: _constant(name, answer, "variable", place)
            for name, place in found.items()
            if isinstance(answer := answers[Question(name)], Answer)
        }

    @cached_property
    def records(self) -> dict[str, Record]:
        """The structs and unions that it or the project's included files define."""
        return {
            ctype.name: ctype
            for ctype in self.scope.types.values()
            if isinstance(ctype, Record) and ctype.size_bytes is not None
            if self.is_project(ctype.place)
        }

    @cached_property
    def functions(self) -> dict[str, Function]:
        """The functions that it or the project's included files define."""
        return {
            name: self.scope.function(name)
            for name, entity in self.scope.definitions.items()
            if self.is_project(entity.declaration.place)
        }

    @cached_property
    def arms(self) -> list[Arm]:
        """The arms of the conditionals in the project's files."""
        others = sorted(self.source.project_files - {self.name})
        found = arms_of(self.name, self.source.data)
        return found + [arm for file in others for arm in arms_of(file, load(file))]

    @cached_property
    def guards(self) -> set[str]:
        """The macros of include guards."""
        return {arm.guard for arm in self.arms if arm.guard}

    def is_project(self, place: Place) -> bool:
        """Whether a place is outside the system's headers."""
        return place.file not in self.source.system_files

    def constant_problems(self) -> Iterator[Problem]:
        """What keeps `constants` from being complete."""
        for declaration, place, reason in self.unit.rejected:
            if self.is_project(declaration.place):
                failed = re.search("static.assert(ion)? failed", reason)
                name = likely_name(declaration.texts)
                yield Problem("assertion" if failed else "unreadable", name, place, reason)
        for name, reason in self.unevaluated.items():
            yield Problem("unreadable", name, self.macros[name].place, reason)
        if self.missing_includes:
            yield from self._undecided_arms()

    def problems(self) -> Iterator[Problem]:
        """Everything that could not be read, and names that mean two things."""
        yield from self.constant_problems()
        for declaration, error in self.scope.unreadable.items():
            yield Problem("unreadable", likely_name(declaration.texts), error.place, error.reason)
        hidden = {m.name: m.place for r in self.records.values() for m in r.members.values()}
        hidden |= {name: entity.declaration.place for name, entity in self.scope.typedefs.items()}
        hidden |= {name: f.place for name, f in self.functions.items()}
        hidden |= {name: c.place for name, c in (self.enumerators | self.variables).items()}
        for name in sorted(hidden.keys() & self.macros.keys()):
            macro, seen = self.macros[name], self.visible.get(name)
            same = seen and name in self.enumerators and seen.value == self.enumerators[name].value
            if not same and macro.body != name:
                reason = f"this macro hides the declaration at {hidden[name]}"
                yield Problem("shadowed", name, macro.place, reason)

    @cached_property
    def _mentioned(self) -> set[str]:
        names = names_in(t.text for t in self.source.tokens if self.is_project(t.place))
        return names.union(*(names_in(macro.expansion or ()) for macro in self.macros.values()))

    def _evaluate(self) -> None:
        declared = names_in(token.text for token in self.source.tokens)
        listed = {
            token.text: (token.place, declaration)
            for declaration in self.unit.declarations
            for token in declaration.enumerators()
            if token.text in self._mentioned
        }
        asked = {}
        for name, macro in self.macros.items():
            verdict = may_be_integer(macro, declared)
            if isinstance(verdict, str):
                self.unevaluated[name] = verdict
            elif verdict:
                asked[name] = Question(" ".join(macro.expansion or ()))
        answers = self.unit.ask([*map(Question, listed), *asked.values()])
        self._refuse_cpp()
        for name, (place, _) in listed.items():
            if isinstance(answer := answers[Question(name)], Answer):
                self.enumerators[name] = _constant(name, answer, "enumerator", place)
        self.visible = {
            name: constant
            for name, constant in self.enumerators.items()
            if self.is_project(constant.place)
            and (name not in self.macros or self.macros[name].parameters is not None)
        }
        for name, question in asked.items():
            if isinstance(answer := answers[question], Answer):
                self.visible[name] = _constant(name, answer, "macro", self.macros[name].place)
            elif _HAS_NO_VALUE.search(answer) or _ARITHMETIC.fullmatch(question.text):
                self.unevaluated[name] = answer

    def _refuse_cpp(self) -> None:
        for declaration, _, _ in self.unit.rejected:
            if self.is_project(declaration.place) and (sign := sign_of_cpp(declaration.texts)):
                raise CannotCheckError(
                    f"{declaration.place}: `{sign}` is C++, and only C is read; "
                    "put it behind #ifdef __cplusplus"
                )

    def _undecided_arms(self) -> Iterator[Problem]:
        """Conditionals on a macro that nothing defines, though a missing include might."""
        seen: set[str] = set(self.source.macros)
        for arm in self.arms:
            unknown = sorted(n for n in arm.tested - seen if not n.startswith("__"))
            if unknown and arm.matters():
                seen.update(unknown)
                reason = (
                    f"`{arm.directive}` tests it, and the missing "
                    f"{', '.join(self.missing_includes)} may define it"
                )
                yield Problem("unreadable", unknown[0], arm.place, reason)


def read_header(
    path: PathLike, options: Options | None = None, *, data: bytes | None = None
) -> CHeader:
    """Read a header; `-` is standard input. Pass `data` if its bytes are already read.

    What cannot be read is listed by `problems()`. Only a file that is not C at all, or a compiler
    that is missing or meets a limit, raises an error.
    """
    options = options or Options()
    data = load(path) if data is None else data
    header = CHeader(preprocess(path, data, options), options)
    reasons = [r.reason for r in header.unit.rejected] + list(header.unevaluated.values())
    wanting = {n for r in header.unit.rejected for n in r.declaration.names}
    wanting = wanting.union(*(header.macros[n].expansion or () for n in header.unevaluated))
    leans = header.unit.rejected or not re.search(rb"#\s*include\s*<", data)
    if leans and any(map(_STANDARD_NAME.fullmatch, wanting)):
        # Many headers count on their includer for <stdint.h> and its like.
        options = options.plus(Options(flags=_STANDARD_INCLUDES))
        again = CHeader(preprocess(path, data, options), header.options)
        if len(again.unit.rejected) + len(again.unevaluated) < len(reasons) and (
            again.constants.keys() >= header.constants.keys()
        ):
            return again
    return header


def _constant(
    name: str, answer: Answer, kind: Literal["macro", "enumerator", "variable"], place: Place
) -> Constant:
    return Constant(name, answer.value, kind, place, Integer(answer.bits, answer.signed))
