"""Ask the C++ compiler for values, and have it describe types in its debug information."""

from collections.abc import Iterable, Sequence

from tilewire.errors import CannotCheckError
from tilewire_headers.findings import Place
from tilewire_headers.reader.c_unit import accidental_object
from tilewire_headers.reader.cpp.outline import CppDeclaration
from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.tokens import Token, bracket_fault
from tilewire_headers.reader.unit import FAILED_ASSERTION, MARK, Question, Rejected, Unit
from tilewire_headers.toolchain.compiler import Options

# An integer or an enumerator after promotion. An `enum class` counts as its underlying type.
_HELPERS = (
    "template <class T> constexpr auto tilewire_value(T v, int) -> decltype(+v) { return +v; } "
    "template <class T, bool = __is_enum(T)> struct tilewire_base {}; "
    "template <class T> struct tilewire_base<T, true> { typedef __underlying_type(T) type; }; "
    "template <class T, class B = typename tilewire_base<T>::type> "
    "constexpr auto tilewire_value(T v, long) -> decltype(+B()) { return +(B)v; }"
)
_FLAGS = ("-x", "c++-cpp-output", "-w", "-gdwarf-4", "-gz=none", "-fno-access-control")


class CppUnit(Unit):
    """A C++ header's declarations, with questions that are put in C++."""

    cpp = True

    def __init__(
        self,
        name: str,
        parts: Iterable[CppDeclaration | CDeclaration],
        options: Options,
        *,
        clang: bool,
    ) -> None:
        super().__init__(name, (), options, clang=clang)
        complete_types = "-fstandalone-debug" if clang else "-femit-class-debug-always"
        self.flags = (*_FLAGS, complete_types)
        self._own: set[CDeclaration] = set()
        self._described: dict[Question, str] = {}
        for part in parts:
            declaration = part.declaration if isinstance(part, CppDeclaration) else part
            if isinstance(part, CppDeclaration) and (fault := bracket_fault(declaration.texts)):
                raise CannotCheckError(f"{declaration.place}: {fault}")
            if isinstance(part, CppDeclaration) and (rejected := accidental_object(declaration)):
                self.rejected.append(rejected)
                continue
            self.declarations.append(declaration)
            if isinstance(part, CppDeclaration):
                self._own.add(declaration)
        self._helpers = CDeclaration([Token(_HELPERS, Place(name))])
        self.declarations.append(self._helpers)

    def describe(self, spelled: str) -> tuple[Question, str]:
        """A question that puts a type into the debug information, and the variable to look up.

        The variable is a pointer to the type.
        """
        question = Question(f"sizeof({spelled} *)")
        variable = f"tilewire_type_{len(self._described)}"
        line = self._described.setdefault(question, f"{spelled} *{variable}")
        return question, line.rpartition("*")[2]

    def _probe(self, index: int, question: Question) -> str:
        value = f"tilewire_answer_{index}"
        variable = f"{self._described[question]};" if question in self._described else ""
        # The remainder refuses floats and pointers.
        return (
            f"{variable} constexpr auto {value} = tilewire_value(({question.text}), 0); "
            f"extern constexpr unsigned long long tilewire_probe_{index}[] = {{ "
            f"{MARK}ull, {index}, (unsigned long long)({value}), sizeof({value}), "
            f"(decltype({value}))-1 < 1, (unsigned long long)({value} % 251) }};"
        )

    def _reject(self, errors: dict[int, str], owners: list[tuple[CDeclaration, Place]]) -> bool:
        # GCC explains a question that has no answer by further errors in the helpers.
        errors = {line: why for line, why in errors.items() if owners[line][0] is not self._helpers}
        failed: dict[CDeclaration, Rejected] = {}
        for line, reason in sorted(errors.items()):
            declaration, place = owners[line]
            if declaration in self._own:
                failed.setdefault(declaration, Rejected(declaration, place, reason[:300]))
        if errors and not failed:
            line, reason = min(errors.items())
            raise CannotCheckError(f"{owners[line][1]}: does not compile as C++: {reason[:300]}")
        for declaration, rejected in failed.items():
            relaxed = _without_assertions(declaration.tokens)
            if FAILED_ASSERTION.search(rejected.reason) and len(relaxed) > len(declaration.tokens):
                # A failed assertion is a finding, but the class around it can still be read.
                self.rejected.append(
                    rejected._replace(declaration=CDeclaration(declaration.tokens))
                )
                declaration.tokens = relaxed
            else:
                self.rejected.append(rejected)
                self.declarations.remove(declaration)
        return bool(failed)

    def _unanswerable(self, questions: Sequence[Question]) -> dict[Question, str]:
        return {}  # C++ compilers report every use of an undeclared name


def _without_assertions(tokens: Sequence[Token]) -> list[Token]:
    """The tokens with each `static_assert(x)` turned into `static_assert(true || x)`."""
    relaxed: list[Token] = []
    for token in tokens:
        opens = [t.text.lower().lstrip("_") for t in relaxed[-2:]] == ["static_assert", "("]
        if opens and token.text != "true ||":
            relaxed.append(token._replace(text="true ||"))
        relaxed.append(token)
    return relaxed
