"""Restate a whole C++ header as C declarations, each at the place of its original."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilewire_headers.findings import Place
from tilewire_headers.reader.cpp.classes import classes_behind
from tilewire_headers.reader.cpp.dwarf import NoEquivalentError, described_types
from tilewire_headers.reader.cpp.features import (
    changes_construction,
    has_unseen_parts,
    imports_names,
    promotes_to_int,
)
from tilewire_headers.reader.cpp.functions import NameMeaning, Names, NotPlainError, Restater
from tilewire_headers.reader.cpp.layouts import NamedType, TypeWriter
from tilewire_headers.reader.cpp.outline import CppDeclaration, outline
from tilewire_headers.reader.cpp.questions import CppAnswers, enumerators_of, type_names
from tilewire_headers.reader.cpp.unit import CppUnit
from tilewire_headers.reader.declarations import CDeclaration, UnsupportedError
from tilewire_headers.reader.preprocess import BUILT_IN, Preprocessed
from tilewire_headers.reader.tokens import Token, split
from tilewire_headers.reader.unit import CompilerAnswer, Question, Rejected, Unit
from tilewire_headers.toolchain.compiler import Options

_LIBRARY = (
    "void *memcpy(void *, const void *, __typeof__(sizeof 0));",
    "void *memmove(void *, const void *, __typeof__(sizeof 0));",
    "void *memset(void *, int, __typeof__(sizeof 0));",
    "void __assert_fail(const char *, const char *, unsigned, const char *);",
)
_SIZED = {8: "char", 16: "short", 32: "int", 64: "long long"}
_NOT_PLAIN = "it is C++ that has no equivalent in C"


def restate(
    source: Preprocessed, options: Options
) -> tuple[Preprocessed, Unit, dict[str, CompilerAnswer | str]]:
    """The header's C tokens and declarations, and the C++ values of its macros and enumerators."""
    clang = "__clang__" in source.macros
    parts = list(outline(source.tokens, lambda token: token.place.file not in source.system_files))
    cpp = CppUnit(source.name, parts, options, clang=clang)
    top = [part for part in parts if isinstance(part, CppDeclaration)]
    facts = CppAnswers(cpp, [piece for outer in top for piece in outer.walk()], source)
    kept = set(cpp.declarations)
    pieces = [piece for outer in top if outer.declaration in kept for piece in outer.walk()]
    header = _Restatement(pieces, facts, cpp, source.project_files)
    unit = header.compile(source.name, options, clang=clang)
    unit.enumerations = {
        piece.qualified(piece.tag): tuple(name for name, _ in enumerators_of(piece))
        for piece in pieces
        if piece.kind == "enum" and piece.tag
    }
    unit.classes = dict(classes_behind(pieces))
    unit.rejected = cpp.rejected + header.unreadable + unit.rejected
    tokens = [token for declaration in unit.declarations for token in declaration.tokens]
    macros = dict(source.macros)
    for name, macro in macros.items():
        if macro.parameters is not None and macro.expansion:
            macros[name] = macro._replace(expansion=header.expansion(macro.expansion, macro.place))
    return replace(source, tokens=tokens, macros=macros), unit, facts.values


class _Restatement:
    """The C declarations for a header's C++ ones, and those that must be held by their text."""

    def __init__(
        self, pieces: Sequence[CppDeclaration], facts: CppAnswers, cpp: CppUnit, files: set[str]
    ) -> None:
        self.pieces, self.facts = pieces, facts
        self.names = Names(imports_names=any(map(imports_names, pieces)))
        self.held: dict[str, list[tuple[CppDeclaration, str]]] = {}
        self.unreadable: list[Rejected] = []
        self.functions: dict[CDeclaration, CppDeclaration] = {}
        entries, big_endian = described_types(cpp.image, cpp.name) if facts.types else ({}, False)
        self.entries = {key: entries.get(variable) for key, variable in facts.types.items()}
        named = {
            entry.offset: NamedType(name, piece.declaration.place, facts.alignment(key))
            for piece in reversed(pieces)
            for name, key in reversed(type_names(piece))
            if (entry := self.entries.get(key))
        }
        places = {n: p for n, p in enumerate(cpp.places, 1) if p.file in files}
        self.writer = TypeWriter(named, places, big_endian=big_endian)
        self.declarations = self.writer.declarations
        for name in facts.library_types:
            self._add_type(name, f"::{name}", -1)
        for order, piece in enumerate(pieces):
            self._add(piece, order)
        self._add_caveats()
        for order, piece in enumerate(pieces):
            if piece.kind == "function" and piece.name not in self.held:
                self._add_function(piece, order)

    def compile(self, name: str, options: Options, *, clang: bool) -> Unit:
        """Have the C compiler accept the declarations. A function that it refuses is held."""
        library = [CDeclaration(_tokens(line, Place(BUILT_IN))) for line in _LIBRARY]
        unit = Unit(name, [*library, *self.declarations], options, clang=clang)
        answers = unit.ask(Question(f"sizeof({spelled})") for spelled in self.writer.sizes)
        for spelled, size in self.writer.sizes.items():
            answer = answers[Question(f"sizeof({spelled})")]
            if isinstance(answer, CompilerAnswer) and answer.value != size:
                declaration = next(d for d in unit.declarations if spelled.split()[1] in d.names)
                reason = "its layout cannot be restated in C with these compiler flags"
                unit.declarations.remove(declaration)
                unit.rejected.append(Rejected(declaration, declaration.place, reason))
        refused = [r for r in unit.rejected if r.declaration in self.functions]
        for rejected in refused:
            unit.rejected.remove(rejected)
            self._hold(self.functions[rejected.declaration], _NOT_PLAIN)
        unit.declarations += self._held_declarations()
        return unit

    def expansion(self, texts: Sequence[str], place: Place) -> tuple[str, ...]:
        """A function-like macro's tokens as C.

        If they cannot be restated, a leading `::` makes sure that no C parser accepts them.
        """
        try:
            restater = Restater(self.names, (), len(self.pieces))
            return tuple(t.text for t in restater.code([Token(text, place) for text in texts]))
        except NotPlainError:
            return ("::", *texts)

    def _add(self, piece: CppDeclaration, order: int) -> None:
        """Restate a type, an enumeration or a constant, or else hold it. Functions come later."""
        kind, complete = piece.kind, True
        for name, key in type_names(piece):
            complete &= self._add_type(name, key, order)
        if kind == "enum":
            complete &= self._add_enumerators(piece, order)
        elif kind == "variable":
            names = piece.names_before("=", "{", "(")
            added = [self._add_constant(piece, name, order) for name in names]
            complete = bool(added) and all(added) and len(added) > piece.words.count(",")
        elif kind == "function":
            complete = piece.name not in self.names.meanings
            self.names.add(piece.name, NameMeaning("function", (piece.name,), order))
        if kind == "other" or not complete or has_unseen_parts(piece):
            self._hold(piece, _NOT_PLAIN, order)

    def _add_type(self, name: str, key: str, order: int) -> bool:
        try:
            if not (entry := self.entries.get(key)):
                return False
            self.names.add(name, NameMeaning("type", tuple(self.writer.write(entry)), order))
        except (NoEquivalentError, RecursionError):
            return False
        return True

    def _add_enumerators(self, piece: CppDeclaration, order: int) -> bool:
        listed = enumerators_of(piece)
        tokens = _tokens("enum {", piece.declaration.place)
        implied: int | None = 0
        for name, token in listed:
            if not isinstance(answer := self.facts.values[name], CompilerAnswer):
                self.unreadable.append(Rejected(piece.declaration, token.place, answer))
                return False
            value = "" if answer.value == implied else f"= {_literal(answer.value)}"
            tokens += [Token(name, token.place), *_tokens(f"{value},", token.place)]
            implied = answer.value + 1 if -(2**31) <= answer.value < 2**31 - 1 else None
            meaning = NameMeaning("constant", _typed_literal(answer), order)
            self.names.add(name, meaning)
            if piece.tag:
                self.names.add(piece.qualified(f"{piece.tag}::{token.text}"), meaning)
        if listed:
            self.declarations.append(CDeclaration([*tokens[:-1], *_tokens("};", tokens[-1].place)]))
        return True

    def _add_constant(self, piece: CppDeclaration, written: str, order: int) -> bool:
        name = piece.qualified(written)
        answer = self.facts.variable(name)
        if answer is None or name in self.names.meanings:
            return False
        place = next(piece.declaration.tokens[n].place for n, w in piece.outer if w == written)
        head, value = f"static const {_spelled(answer)}", f"= {_literal(answer.value)};"
        tokens = [*_tokens(head, place), Token(name, place), *_tokens(value, place)]
        self.declarations.append(CDeclaration(tokens))
        self.names.add(name, NameMeaning("constant", _typed_literal(answer), order))
        return True

    def _add_caveats(self) -> None:
        """Mark the names whose use may run C++ that a function's own tokens do not show."""
        overloads = any("operator" in piece.declaration.names for piece in self.pieces)
        hidden = self.writer.has_hidden_classes or any(map(changes_construction, self.pieces))
        open_enums = {p.qualified(p.tag) for p in self.pieces if p.tag and promotes_to_int(p)}
        hidden |= bool(self.writer.enums_in_members & {"", *open_enums})
        for order, piece in enumerate(self.pieces):
            caveat = "the header overloads operators" if overloads else None
            if piece.kind in ("record", "alias") and hidden:
                caveat = "the header has classes that are not plain data"
            names = [name for name, _ in type_names(piece)]
            if piece.kind == "enum" and promotes_to_int(piece):
                caveat = "C++ promotes that enumeration otherwise than C does"
            for name, meaning in self.names.meanings.items() if caveat else ():
                is_value = overloads and meaning.order == order
                if name in names or is_value:
                    self.names.meanings[name] = meaning._replace(caveat=caveat)

    def _add_function(self, piece: CppDeclaration, order: int) -> None:
        declaration = piece.declaration
        name_at = piece.outer[piece.words.index("(")][0] - 1
        try:
            if "::" in piece.words[piece.words.index("(") - 1]:
                raise NotPlainError("it is defined outside its class or namespace")
            restater = Restater(self.names, piece.scope, order)
            restated = CDeclaration(
                *restater.function(declaration.tokens, declaration.body_start or 0, name_at)
            )
            restated.parse([n for n, m in self.names.meanings.items() if m[:2] == ("type", (n,))])
        except NotPlainError as error:
            self._hold(piece, str(error), order)
        except (UnsupportedError, RecursionError):
            self._hold(piece, _NOT_PLAIN, order)
        else:
            self.declarations.append(restated)
            self.functions[restated] = piece

    def _hold(self, piece: CppDeclaration, reason: str, order: int = 0) -> None:
        """Keep a declaration as text, with its overloads, and mark its name as unusable in C."""
        name, known = piece.name, self.names.meanings.get(piece.name)
        if known and known.kind in ("constant", "type"):
            name += "::declaration"
        elif name not in self.held:
            self.names.add(name, NameMeaning("held", (), order))
        if piece.kind == "function" and name not in self.held:
            overloads = (p for p in self.pieces if p.kind == "function" and p.name == name)
            self.held[name] = [(other, reason) for other in overloads]
        if all(piece is not other for other, _ in self.held.setdefault(name, [])):
            self.held[name].append((piece, reason))

    def _held_declarations(self) -> Iterator[CDeclaration]:
        """One declaration for each held name, with the text of all its overloads."""
        for name, group in self.held.items():
            first, reason = group[0]
            tokens = [token for piece, _ in group for token in piece.declaration.tokens]
            is_function = any(piece.declaration.body_start for piece, _ in group)
            place = first.declaration.place
            before, after = ("void", "(void);") if is_function else ("extern const char", "[];")
            stub = [*_tokens(before, place), Token(name, place), *_tokens(after, place)]
            yield CDeclaration(tokens, 1 if is_function else None, reason, stub)


def _tokens(text: str, place: Place) -> list[Token]:
    return [Token(word, place) for word in split(text)]


def _spelled(answer: CompilerAnswer) -> str:
    return f"{'signed' if answer.signed else 'unsigned'} {_SIZED[answer.bits]}"


def _literal(value: int) -> str:
    if value < 0:
        return f"(-{_literal(-value - 1).replace('u', '')} - 1)"
    return f"{value}{'' if value < 2**31 else 'u' if value < 2**32 else 'ull'}"


def _typed_literal(answer: CompilerAnswer) -> tuple[str, ...]:
    return tuple(split(f"(({_spelled(answer)}){_literal(answer.value)})"))
