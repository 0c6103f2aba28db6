"""Ask the compiler for the values of constant expressions.

Each question becomes an initialised array that starts with `MARK`, and the answers are read from
the object file. Nothing is executed, so a cross compiler serves as well as the host's.
"""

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
    """An integer constant expression to evaluate.

    With `image_of`, the text is an initializer for that type, and the answer is its bytes.
    """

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
    """A header's declarations, sorted into those that compile and those that do not."""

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
                    return results | self._read_answers(self.image, waiting)
                # An error in a declaration can make a sound question fail, so those go first.
                if not self._reject(
                    {n: why for n, why in errors.items() if n < len(owners)}, owners
                ):
                    asked = dict(enumerate(waiting, len(owners)))
                    if not asked.keys() & errors.keys():
                        break
                    results |= {asked[n]: why for n, why in errors.items() if n in asked}
                results |= self._unanswerable(waiting)
                waiting = [question for question in waiting if question not in results]
        raise CannotCheckError(
            f"{self.name}: errors remain, within the limit of {_ROUND_LIMIT} compiler runs: "
            f"{next(iter(errors.values()))}"
        )

    def _probe(self, index: int, question: Question) -> str:
        """The line of C whose object holds the answer to one question."""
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

    def _unanswerable(self, questions: Sequence[Question]) -> dict[Question, str]:
        """The questions that use an enumerator of a rejected declaration, each with its reason.

        GCC names only one undeclared name in a run, so finding them here saves many runs.
        """
        lost = {token.text for r in self.rejected for token in r.declaration.enumerators()}
        if not lost:
            return {}
        lost -= {token.text for d in self.declarations for token in d.enumerators()}
        uses = ((question, lost.intersection(split(question.text))) for question in questions)
        return {question: f"{min(names)!r} is undeclared" for question, names in uses if names}

    def _compile(self, lines: list[str], scratch: Path) -> tuple[dict[int, str], dict[int, str]]:
        """Compile some lines. Give the errors, and the warnings of undefined results, by line.

        Lines are counted from 0, and only the first error of each is kept.
        """
        source = scratch / "unit.i"
        text = "\n".join(lines) + "\n"
        source.write_text(text if self.cpp else to_c(text), errors="surrogateescape")
        arguments = ["-c", "-fno-lto", self._quiet, *self.flags, str(source)]
        arguments += ["-o", str(scratch / "unit.o")]
        ended = run_compiler(self.options, arguments, subject=self.name, cpp=self.cpp)
        if ended.status == 0:
            found = _UNDEFINED.findall(ended.messages)
            # The pattern has two alternatives, each with a line and a message.
            return {}, {int(n1 or n2) - 1: why1 or why2 for n1, why1, n2, why2 in found}
        errors = {int(n) - 1: from_c(why) for n, why in reversed(_ERROR.findall(ended.messages))}
        if not errors:
            raise CannotCheckError(f"{self.name}: the compiler failed: {ended.errors()[0]}")
        return errors, {}

    def _reject(self, errors: dict[int, str], owners: list[tuple[CDeclaration, Place]]) -> bool:
        """Move the declarations that have errors to `rejected`. False if there were none."""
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
            if declaration in failed:
                lost |= own
            else:
                lost -= own
        self.rejected += failed.values()
        self.declarations = [d for d in self.declarations if d not in failed]
        return bool(failed)

    def _read_answers(
        self, image: bytes, questions: Sequence[Question]
    ) -> dict[Question, CompilerAnswer | str]:
        """Find the answers in an object file."""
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
                is_negative = signed and value >> 63
                number = value - (1 << 64) if is_negative else value
                found[index] = CompilerAnswer(number, size * 8, bool(signed))
        if found.keys() != set(range(len(questions) + 1)):
            raise CannotCheckError(f"{self.name}: the compiler's object file lacks the values")
        return {question: found[index] for index, question in enumerate(questions)}


def render(
    declarations: Iterable[CDeclaration],
) -> tuple[list[str], list[tuple[CDeclaration, Place]]]:
    """Turn declarations into lines of C. Also give each line's declaration and place."""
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
