"""Asking the compiler for values. They are read from an object file, so nothing is executed."""

import re
import struct
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError
from tilewire_headers.findings import Place
from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.tokens import ASM, bracket_fault, from_c, split, to_c
from tilewire_headers.toolchain.compiler import Options, run_compiler

MARK = 0x7E1D_93C6_5AF0_28B4
FAILED_ASSERTION = re.compile("static.assert(?:ion)? failed")
_ERROR = re.compile(r"^.*unit\.i:(\d+):(?:\d+:)? (?:fatal )?error: (.*)", re.MULTILINE)
_UNDEFINED = re.compile(
    r"^.*unit\.i:(\d+):(?:\d+:)? warning: (.*) \[-W(?:shift-count-\w+|integer-overflow)\]"
    r"|^.*unit\.i:(\d+):(?:\d+:)? warning: (integer overflow in expression).*",
    re.MULTILINE,
)
_UNDECLARED = re.compile(r"'(\w+)' undeclared here")
_STRICT = ("-Werror=implicit-function-declaration", "-Werror=implicit-int")
_ROUND_LIMIT = 100


class Question(NamedTuple):
    """An integer constant expression or, with `image_of`, an initializer for that type."""

    text: str
    image_of: str | None = None


class CompilerAnswer(NamedTuple):
    """A value with its promoted type. For an image: the object's bytes, little-endian."""

    value: int
    bits: int = 0
    signed: bool = False


class Rejected(NamedTuple):
    """A declaration that does not compile."""

    declaration: CDeclaration
    place: Place
    reason: str


class Unit:
    """The preprocessed declarations of a header that its compiler accepts."""

    cpp = False

    def __init__(
        self, name: str, declarations: Iterable[CDeclaration], options: Options, *, clang: bool
    ) -> None:
        self.name, self.options = name, options
        self.declarations: list[CDeclaration] = []
        self.rejected: list[Rejected] = []
        self.big_endian, self.clang = False, clang
        self.flags: Sequence[str] = _STRICT
        self.image = b""
        """The object file of the last run."""
        self.places: list[Place] = []
        """The place in the header of each line that the last run compiled."""
        self.enumerations: dict[str, tuple[str, ...]] = {}
        """The enumerators of each C++ enumeration, which is restated as an integer typedef."""
        self.classes: dict[str, str] = {}
        """For a C++ struct, member or alias: the classes behind it that no layout shows."""
        self.undefined: dict[Question | Place, str] = {}
        """The questions and lines in which the compiler saw arithmetic that C leaves undefined."""
        self._quiet = "-ferror-limit=0" if clang else "-fno-diagnostics-show-caret"
        for declaration in declarations:
            fault = bracket_fault(declaration.texts)
            ended = declaration.body_start or declaration.texts[-1][0] in ";#"
            if fault or not ended:
                reason = fault or "it does not end with a semicolon"
                self.rejected.append(Rejected(declaration, declaration.place, reason))
            elif declaration.texts[0] not in ASM:
                self.declarations.append(declaration)

    def ask(self, questions: Iterable[Question]) -> dict[Question, CompilerAnswer | str]:
        """Each question's answer, or the compiler's reason for giving none.

        Declarations that fail to compile move to `rejected` on the way.
        """
        results: dict[Question, CompilerAnswer | str] = {}
        waiting = list(dict.fromkeys(questions))
        with tempfile.TemporaryDirectory(prefix="tilewire-") as scratch:
            for _ in range(_ROUND_LIMIT):
                lines, owners = render(self.declarations)
                if any(line.startswith("#pragma scalar_storage_order") for line in lines):
                    lines.append("#pragma scalar_storage_order default")  # for our own structs
                    owners.append(owners[-1])
                lines += [self._probe(index, question) for index, question in enumerate(waiting)]
                lines.append(self._probe(len(waiting), Question("1")))
                errors, warnings = self._compile(lines, Path(scratch))
                if not errors:
                    subjects = [None if d.body_start else place for d, place in owners]
                    for line, why in warnings.items():
                        if subject := [*subjects, *waiting, None][line]:
                            self.undefined[subject] = why
                    self.places = [place for _, place in owners]
                    self.image = Path(scratch, "unit.o").read_bytes()
                    return results | self._read(self.image, waiting)
                # An error in a declaration can make a sound question fail, so those go first.
                if not self._reject(
                    {n: why for n, why in errors.items() if n < len(owners)}, owners
                ):
                    asked = dict(enumerate(waiting, len(owners)))
                    if not asked.keys() & errors.keys():
                        break
                    results |= {asked[n]: why for n, why in errors.items() if n in asked}
                results |= self._hopeless(waiting)
                waiting = [question for question in waiting if question not in results]
        raise CannotCheckError(
            f"{self.name}: errors remain, within the limit of {_ROUND_LIMIT} compiler runs: "
            f"{next(iter(errors.values()))}"
        )

    def _probe(self, index: int, question: Question) -> str:
        text, kind = question
        name = f"tilewire_probe_{index}"
        if kind:
            return (
                f"const struct {name} {{ unsigned long long head[5]; {kind} image; }} {name} = "
                f"{{ {{ {MARK}ull, {index}, __builtin_offsetof(struct {name}, image), "
                f"sizeof({kind}), 0 }}, {text} }};"
            )
        # The remainder refuses floats, pointers and addresses that only the linker knows.
        return (
            f"const unsigned long long {name}[] = {{ {MARK}ull, {index}, ({text}), "
            f"sizeof(({text}) + 0), (__typeof__(({text}) + 0))-1 < 1, ({text}) % 251 }};"
        )

    def _hopeless(self, questions: Sequence[Question]) -> dict[Question, str]:
        """Questions on names that went with a rejected declaration. GCC names only one a run."""
        lost = {token.text for r in self.rejected for token in r.declaration.enumerators()}
        lost -= (
            {token.text for d in self.declarations for token in d.enumerators()} if lost else lost
        )
        uses = (
            (question, lost.intersection(split(question.text))) for question in questions if lost
        )
        return {question: f"{min(names)!r} is undeclared" for question, names in uses if names}

    def _compile(self, lines: list[str], scratch: Path) -> tuple[dict[int, str], dict[int, str]]:
        """The first error on each line, counted from 0, and the warnings of undefined results."""
        source = scratch / "unit.i"
        text = "\n".join(lines) + "\n"
        source.write_text(text if self.cpp else to_c(text), errors="surrogateescape")
        arguments = ["-c", "-fno-lto", self._quiet, *self.flags, str(source)]
        arguments += ["-o", str(scratch / "unit.o")]
        outcome = run_compiler(self.options, arguments, subject=self.name, cpp=self.cpp)
        if outcome.status == 0:
            found = _UNDEFINED.findall(outcome.messages)
            return {}, {int(a or c) - 1: b or d for a, b, c, d in found}
        errors = {int(n) - 1: from_c(why) for n, why in reversed(_ERROR.findall(outcome.messages))}
        if not errors:
            raise CannotCheckError(f"{self.name}: the compiler failed: {outcome.errors()[0]}")
        return errors, {}

    def _reject(self, errors: dict[int, str], owners: list[tuple[CDeclaration, Place]]) -> bool:
        failed: dict[CDeclaration, Rejected] = {}
        for line, reason in sorted(errors.items()):
            declaration, place = owners[line]
            failed.setdefault(declaration, Rejected(declaration, place, reason[:300]))
        # GCC reports an undeclared name only once a run, so its other users are found here.
        lost = {name for reason in errors.values() for name in _UNDECLARED.findall(reason)}
        for declaration in self.declarations if lost else ():
            own = {token.text for token in declaration.enumerators()}
            if own and declaration not in failed and (needs := declaration.names & lost - own):
                reason = f"{min(needs)!r} is undeclared"
                failed[declaration] = Rejected(declaration, declaration.place, reason)
            (lost.update if declaration in failed else lost.difference_update)(own)
        self.rejected += failed.values()
        self.declarations = [d for d in self.declarations if d not in failed]
        return bool(failed)

    def _read(
        self, image: bytes, questions: Sequence[Question]
    ) -> dict[Question, CompilerAnswer | str]:
        self.big_endian = struct.pack("<Q", MARK) not in image
        order = ">" if self.big_endian else "<"
        found: dict[int, CompilerAnswer | str] = {}
        for match in re.finditer(re.escape(struct.pack(f"{order}Q", MARK)), image):
            _, index, value, size, signed = struct.unpack_from(f"{order}5Q", image, match.start())
            if index < len(questions) and questions[index].image_of:
                start = match.start() + value
                found[index] = CompilerAnswer(int.from_bytes(image[start : start + size], "little"))
            elif size > 8:
                found[index] = "it is wider than 64 bits"
            else:
                found[index] = CompilerAnswer(
                    value - (signed and value >> 63 << 64), size * 8, bool(signed)
                )
        if found.keys() != set(range(len(questions) + 1)):
            raise CannotCheckError(f"{self.name}: the compiler's object file lacks the values")
        return {question: found[index] for index, question in enumerate(questions)}


def render(
    declarations: Iterable[CDeclaration],
) -> tuple[list[str], list[tuple[CDeclaration, Place]]]:
    """Lines of C, and for each line its declaration and its place in the header."""
    lines: list[list[str]] = []
    owners: list[tuple[CDeclaration, Place]] = []
    for declaration in declarations:
        tokens, last = list(declaration.stub or declaration.tokens), None
        if not declaration.stub and declaration.body_start and declaration.names & ASM:
            # The assembler at hand may be another processor's, so only the prototype is kept.
            start = declaration.body_start
            tokens[start:] = [tokens[start]._replace(text=";")]
        for text, place in tokens:
            if place != last or text[0] == "#":
                lines.append([])
                owners.append((declaration, place))
            lines[-1].append(text)
            last = None if text[0] == "#" else place
    return [" ".join(line) for line in lines], owners
