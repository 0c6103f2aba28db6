"""`read_header` and its result, `CHeader`: one header under one build configuration."""

import hashlib
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from tilewire.errors import CannotCheckError
from tilewire.files import PathLike
from tilewire_headers.findings import Place
from tilewire_headers.reader.c_unit import c_unit, includer_flags, refuse_cpp
from tilewire_headers.reader.conditionals import Arm, arms_of
from tilewire_headers.reader.own_copies import own_copies
from tilewire_headers.reader.preprocess import CppError, Preprocessed, load, preprocess
from tilewire_headers.reader.problems import ReadProblem, arms_on_missing_macros, pragma_leaks
from tilewire_headers.reader.scope import CFunction, FileScope
from tilewire_headers.reader.struct_limits import oversized
from tilewire_headers.reader.token_heuristics import (
    is_alias,
    likely_name,
    may_be_integer,
)
from tilewire_headers.reader.tokens import names_in
from tilewire_headers.reader.types import CRecord, Integer
from tilewire_headers.reader.unit import FAILED_ASSERTION, CompilerAnswer, Question
from tilewire_headers.toolchain.compiler import Options
from tilewire_headers.toolchain.finder import CPP_HEADER_SUFFIXES
from tilewire_headers.toolchain.targets import CompilerBuild, describe_build

_CPP_SUFFIXES = (*CPP_HEADER_SUFFIXES, ".cpp", ".cc", ".cxx")
_HAS_NO_VALUE = re.compile(
    "undeclared|incomplete|undefined|wider than|implicit decl"
    "|shift expression|overflow in|not declared|not been declared|not a member|no member"
)
_ARITHMETIC = re.compile(r"(?:(?:\d+|0[xX][\da-fA-F]+)[uUlL]*\b|[-+*/%&|^~<>() ])+")


class HeaderConstant(NamedTuple):
    """An integer that the header names, with the compiler's value for it."""

    name: str
    value: int
    kind: Literal["macro", "enumerator", "variable"]
    place: Place
    type: Integer


class CHeader:
    """What a translation unit sees after including one header. Make one with `read_header`."""

    def __init__(self, source: Preprocessed, options: Options) -> None:
        self._leaked = list(pragma_leaks(source))
        cpp_values = None
        if options.language == "c++":
            from tilewire_headers.reader.cpp.restate import restate

            source, self.unit, cpp_values = restate(source, options)
        else:
            self.unit = c_unit(source, options)
        self.name, self.source, self.options = source.name, source, options
        self.macros = {
            name: macro
            for name, macro in source.macros.items()
            if macro.place.file not in source.system_files
        }
        """The macros of the header, of the project's files that it includes, and of `-D`."""
        self.enumerators: dict[str, HeaderConstant] = {}
        self.visible: dict[str, HeaderConstant] = {}
        """Every enumerator and integer macro, with those of the project's included files."""
        self.unevaluated: dict[str, str] = {}
        """Macros that look like integers but have no value, with the reason."""
        self.plain_macros: Container[str] = ()
        """Macros that an older lock holds by name, and that therefore count as no include guard."""
        self._undefined: dict[str, str] = {}
        self._evaluate(cpp_values)

    @property
    def sha256(self) -> str:
        """The hash of the file, with line ends and any byte-order mark normalised."""
        data = self.source.data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        return hashlib.sha256(data).hexdigest()

    @cached_property
    def build(self) -> CompilerBuild:
        """The compiler and target with which it was read."""
        bodies = {name: m.body for name, m in self.source.macros.items() if name[0] == "_"}
        return describe_build(self.options.target, bodies)

    @property
    def missing_includes(self) -> dict[str, Place]:
        """The includes that were not found and were read as empty."""
        return self.source.missing

    @cached_property
    def constants(self) -> dict[str, HeaderConstant]:
        """The enumerators and integer macros of the file itself, in its order."""
        own = [c for c in self.visible.values() if c.place.file == self.name]
        return {c.name: c for c in sorted(own, key=lambda c: c.place.line)}

    @cached_property
    def scope(self) -> FileScope:
        """Its types, functions and variables. The first use runs the compiler once more."""
        return FileScope(self.unit, self.source.system_files, self._mentioned)

    @cached_property
    def variables(self) -> dict[str, HeaderConstant]:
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
            if isinstance(answer := answers[Question(name)], CompilerAnswer)
        }

    @cached_property
    def all_constants(self) -> dict[str, HeaderConstant]:
        """Every integer constant of the header and of the project's files that it includes."""
        return self.variables | self.visible

    @cached_property
    def records(self) -> dict[str, CRecord]:
        """The structs and unions that it or the project's included files define."""
        return {n: r for n, r in self._all_records.items() if n not in self._oversized}

    @cached_property
    def _oversized(self) -> dict[str, str]:
        return dict(oversized(self._all_records))

    @cached_property
    def _all_records(self) -> dict[str, CRecord]:
        return {
            ctype.name: ctype
            for ctype in self.scope.types.values()
            if isinstance(ctype, CRecord) and ctype.size_bytes is not None
            if self.is_project(ctype.place)
        }

    @cached_property
    def functions(self) -> dict[str, CFunction]:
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
        texts = {self.name: self.source.data} | {file: load(file) for file in others}
        return [a for file, data in texts.items() for a in arms_of(file, data, self.plain_macros)]

    @cached_property
    def guards(self) -> set[str]:
        """The macros of include guards."""
        return {arm.guard for arm in self.arms if arm.guard}

    def is_project(self, place: Place) -> bool:
        """Whether a place is outside the system's headers."""
        return place.file not in self.source.system_files

    def constant_problems(self) -> Iterator[ReadProblem]:
        """The problems because of which `constants` may be incomplete or unreliable."""
        for declaration, place, reason in self.unit.rejected:
            if self.is_project(declaration.place):
                failed = FAILED_ASSERTION.search(reason)
                name = likely_name(declaration.texts)
                yield ReadProblem("assertion" if failed else "unreadable", name, place, reason)
        for name, reason in self.unevaluated.items():
            yield ReadProblem("unreadable", name, self.macros[name].place, reason)
        if self.missing_includes:
            yield from arms_on_missing_macros(self.arms, self.source)
        for name, why in self._undefined.items():
            reason = f"C leaves its value undefined, and compilers differ on it ({why})"
            yield ReadProblem("undefined-constant", name, self.visible[name].place, reason)

    def problems(self) -> Iterator[ReadProblem]:
        """Every problem: what could not be read, failed assertions, and shadowed names."""
        yield from self.constant_problems()
        for declaration, error in self.scope.unreadable.items():
            yield ReadProblem(
                "unreadable", likely_name(declaration.texts), error.place, error.reason
            )
        for name, reason in self._oversized.items():
            yield ReadProblem("unreadable", name, self._all_records[name].place, reason)
        yield from self._leaked
        hidden = {m.name: m.place for r in self.records.values() for m in r.members.values()}
        hidden |= {name: entity.declaration.place for name, entity in self.scope.typedefs.items()}
        hidden |= {name: f.place for name, f in self.functions.items()}
        hidden |= {name: c.place for name, c in (self.enumerators | self.variables).items()}
        for name in sorted(hidden.keys() & self.macros.keys()):
            macro, seen = self.macros[name], self.visible.get(name)
            same = seen and name in self.enumerators and seen.value == self.enumerators[name].value
            if not same and macro.body != name:
                reason = f"this macro hides the declaration at {hidden[name]}"
                yield ReadProblem("shadowed", name, macro.place, reason)

    @cached_property
    def _mentioned(self) -> set[str]:
        """The names that the project's code and macros use, as opposed to the system's."""
        names = names_in(t.text for t in self.source.tokens if self.is_project(t.place))
        return names.union(*(names_in(macro.expansion or ()) for macro in self.macros.values()))

    def _evaluate(self, cpp_values: Mapping[str, CompilerAnswer | str] | None) -> None:
        """Get the value of each enumerator and integer macro from the compiler.

        For C++, `cpp_values` has them already.
        """
        declared = names_in(token.text for token in self.source.tokens)
        if cpp_values is not None:
            declared |= self._mentioned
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
        if cpp_values is None:
            answers = self.unit.ask([*map(Question, listed), *asked.values()])
            refuse_cpp(self.unit, self.source)
        else:
            answers = {Question(name): cpp_values.get(name, "") for name in listed}
            answers |= {question: cpp_values.get(name, "") for name, question in asked.items()}
        for name, (place, _) in listed.items():
            if isinstance(answer := answers[Question(name)], CompilerAnswer):
                self.enumerators[name] = _constant(name, answer, "enumerator", place)
        self.visible = {
            name: constant
            for name, constant in self.enumerators.items()
            if self.is_project(constant.place)
            and (name not in self.macros or self.macros[name].parameters is not None)
        }
        for name, question in asked.items():
            if isinstance(answer := answers[question], CompilerAnswer):
                self.visible[name] = _constant(name, answer, "macro", self.macros[name].place)
            elif _HAS_NO_VALUE.search(answer) or _ARITHMETIC.fullmatch(question.text):
                self.unevaluated[name] = answer
        self._forget_alias_macros()
        for name, constant in self.visible.items():
            subject = asked[name] if constant.kind == "macro" else constant.place
            if subject in self.unit.undefined:
                self._undefined[name] = self.unit.undefined[subject]

    def _forget_alias_macros(self) -> None:
        """Do not count a macro such as `#define old_tag new_tag` as a constant that was lost."""
        aliases = [name for name in self.unevaluated if is_alias(self.macros[name])]
        if not aliases:
            return
        compiled = set().union(*(declaration.names for declaration in self.unit.declarations))
        lost = {t.text for r in self.unit.rejected for t in r.declaration.enumerators()}
        for name in aliases:
            if names_in(self.macros[name].expansion or ()) <= compiled - lost - {name}:
                del self.unevaluated[name]


def read_header(
    path: PathLike, options: Options | None = None, *, data: bytes | None = None
) -> CHeader:
    """Read a header; `-` is standard input. Pass `data` if its bytes are already read.

    What cannot be read is listed by `problems()`. Only a file that is neither C nor C++, or a
    compiler that is missing or meets a limit, raises an error.
    """
    options = options or Options()
    data = load(path) if data is None else data
    if options.language != "c++" and (options.language or Path(path).suffix not in _CPP_SUFFIXES):
        try:
            return _read(path, data, options)
        except CppError as error:
            if options.language:
                raise CannotCheckError(f"{error}, and the language is set to C") from error
    return _read(path, data, options._replace(language="c++"))


def _read(path: PathLike, data: bytes, options: Options) -> CHeader:
    """Read a header in one language, and again if it needs standard includes."""
    cpp = options.language == "c++"
    source, options = _preprocess_with_own_copies(path, data, options)
    header = CHeader(source, options)
    failures = len(header.unit.rejected) + len(header.unevaluated)
    names_in_failures = {n for r in header.unit.rejected for n in r.declaration.names}
    names_in_failures = names_in_failures.union(
        *(header.macros[n].expansion or () for n in header.unevaluated)
    )
    may_need_includer = header.unit.rejected or not re.search(rb"#\s*include\s*<", data)
    flags = includer_flags(names_in_failures, cpp=cpp)
    if not may_need_includer or not flags:
        return header
    # Many headers count on their includer for <stdint.h> and its like.
    try:
        with_includes = options.plus(Options(flags=flags))
        again = CHeader(preprocess(path, data, with_includes, cpp=cpp), options)
    except CannotCheckError:
        return header  # the user's flags, such as -nostdinc, leave no such files
    is_better = len(again.unit.rejected) + len(again.unevaluated) < failures
    return again if is_better and again.constants.keys() >= header.constants.keys() else header


def _preprocess_with_own_copies(
    path: PathLike, data: bytes, options: Options
) -> tuple[Preprocessed, Options]:
    """Preprocess a header, preferring the project's copies of installed headers.

    Copies that need more than their folder, as a kernel's do, stay unread and are reported.
    """
    cpp = options.language == "c++"
    source = preprocess(path, data, options, cpp=cpp)
    copies = own_copies(Path(path), source, options) if path != "-" else ()
    if folders := tuple(dict.fromkeys(str(copy.folder) for copy in copies if copy.is_meant)):
        with suppress(CannotCheckError):
            with_folders = options.plus(Options(folders))
            again = preprocess(path, data, with_folders, cpp=cpp)
            if again.missing.keys() <= source.missing.keys():
                return again, with_folders
    return source, options


def _constant(
    name: str,
    answer: CompilerAnswer,
    kind: Literal["macro", "enumerator", "variable"],
    place: Place,
) -> HeaderConstant:
    return HeaderConstant(name, answer.value, kind, place, Integer(answer.bits, answer.signed))
