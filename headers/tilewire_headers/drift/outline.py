"""Builds a header's `Outline`: one passage for each declaration or directive, under every arm."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from tilewire_headers.drift.declaration_splitter import DeclarationSplitter, DeclarationText
from tilewire_headers.drift.macro_state import (
    ASSERTIONS,
    PASTES,
    MacroState,
    conditions_of,
    uses_of,
)
from tilewire_headers.drift.passage import Outline, Passage, identifier_of
from tilewire_headers.drift.portability import Portability
from tilewire_headers.drift.source_lines import Branch, SourceLine, SourceWalk
from tilewire_headers.drift.varying import PendingPassage, VaryingNames
from tilewire_headers.findings import Place
from tilewire_headers.reader.conditionals import STANDARD_HEADER
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.tokens import digest, split

_STANDARD_INCLUDE = re.compile(f"<{STANDARD_HEADER.pattern}>")
_FORWARD_DECLARATION = re.compile(r"(?:struct|union|class) \w+ ;")
_KEYWORDS = frozenset(
    split(
        "auto break case char const continue default do double else enum extern float for goto if "
        "inline int long register return short signed sizeof static struct switch typedef union "
        "unsigned void volatile while"
    )
)


def outline_of(headers: Sequence[CHeader], declared: Mapping[Place, set[str | None]]) -> Outline:
    """Outline the readings of one header under each configuration.

    `declared` has the names that the snapshots hold for each line, with None where a declaration
    could not be read.
    """
    return _Outliner(headers, declared).outline()


class _Outliner:
    """Walks the lines of a header once, and collects its passages."""

    def __init__(self, headers: Sequence[CHeader], declared: Mapping[Place, set[str | None]]):
        self.declared = declared
        self.walk, self.splitter = SourceWalk(headers), DeclarationSplitter()
        self.portability = Portability(headers)
        self.state = MacroState(self.portability.library_macros)
        self.missing = {name for header in headers for name in header.missing_includes}
        self.known_macros = {name for header in headers for name in header.source.macros}
        self.functions = {name for header in headers for name in header.functions}
        self.all_pending: list[PendingPassage] = []
        self.pragma_arms: dict[str, tuple[Branch, ...]] = {}
        self.including: set[Branch] = set()
        self.last_code: dict[tuple[Branch, ...], str] = {}

    def outline(self) -> Outline:
        for line in self.walk:
            self._add_code(self.splitter.leave_arms(line.branches))
            self._take(line)
        self._add_code(self.splitter.finish())
        for order, pragma in enumerate(self.state.pragmas):  # these stay in force for the includer
            place = (
                self.all_pending[-1].passage.place._replace(line=0)
                if self.all_pending
                else Place("")
            )
            label = f"#pragma {re.sub(r' ?([(),]) ?', lambda m: m[1], pragma.text)}"
            self.all_pending.append(
                PendingPassage(Passage(digest([str(order), pragma.word]), place, opaque=label), ())
            )
        all_pending = [pending for pending in self.all_pending if not self._has_no_effect(pending)]
        for pending in all_pending:
            for arm in (*pending.branches, *pending.inner):
                arm.matters = True
        variation = VaryingNames(all_pending, self.state.definitions, self.including)
        varying = variation.deciding_arms() | dict(self._unset_options_and_pragmas(all_pending))
        passages = [self._finished(pending, varying) for pending in all_pending]
        used = {name for passage in passages for name in passage.uses}
        choices = variation.choices(self.known_macros)
        return Outline(passages, varying, choices, self.portability.library_names(used))

    def _take(self, line: SourceLine) -> None:
        """Handle one line: an `#if`, a definition, a pragma, code, or another directive."""
        keyword, text = line.keyword, line.text
        if keyword.startswith(("if", "el")):
            self.state.open(line.branches[-1])
            self.splitter.enter(line.branches[-1])
        elif keyword in ("define", "undef"):
            definition = self.state.define(line)
            uses = definition.uses | self.portability.marks(definition.body)
            tokens = [definition.name, *definition.tokens]
            tokens.append(str(len(self.state.definitions[definition.name])))
            passage = self._passage(tokens, line.place, line.branches, uses)
            passage = passage._replace(names=(definition.name,))
            self.all_pending.append(PendingPassage(passage, line.branches, (), definition))
            if self.splitter.open and definition.body != (definition.name,):
                self.splitter.open.add(f"#{keyword} {definition.name}", line.branches)
        elif keyword == "pragma":
            if self.state.apply_pragma(text, line.branches) and self.splitter.open:
                self.splitter.open.add(f"#pragma {' '.join(split(text))}", line.branches)
        elif not keyword:
            for token in split(text):
                if not self.splitter.open and self.state.is_pragma_macro(token):
                    self.state.apply_operators([token], line.branches)
                else:
                    self._add_code(self.splitter.feed(token, line))
        elif keyword not in ("error", "warning") and not _STANDARD_INCLUDE.fullmatch(text):
            # A system header that a reading included has shown in the snapshots what it does.
            is_seen = text[:1] in '<"' and text[1:-1] not in self.missing and keyword == "include"
            passage = self._passage([keyword, text], line.place, line.branches, uses_of([text]))
            opaque = "" if is_seen else f"#{keyword} {text}"
            self.all_pending.append(PendingPassage(passage._replace(opaque=opaque), line.branches))
            self.including.update(line.branches)

    def _passage(
        self, tokens: list[str], place: Place, branches: tuple[Branch, ...], uses: Iterable[str]
    ) -> Passage:
        return Passage(
            digest([*tokens, *conditions_of(branches, fixed_too=True)]),
            place,
            uses=tuple(sorted(set(uses) - _KEYWORDS)),
            conditions=tuple(conditions_of(branches)),
        )

    def _add_code(self, chunks: Iterable[DeclarationText]) -> None:
        for chunk in chunks:
            if not self._declares_nothing(chunk.tokens):
                self.all_pending.append(self._code(chunk))
            self.state.apply_operators(chunk.tokens, chunk.branches)

    def _declares_nothing(self, tokens: list[str]) -> bool:
        """Whether the tokens are a forward declaration or a static assertion."""
        if len(tokens) == 3 and _FORWARD_DECLARATION.fullmatch(" ".join(tokens)):
            return True
        bodies = [d.body[:1] for d in self.state.definitions.get(tokens[0], ())] or [(tokens[0],)]
        is_assertion = any(bodies) and all(ASSERTIONS.issuperset(body) for body in bodies)
        if not is_assertion or "{" in tokens:
            return False
        return tokens[-2:] == [")", ";"] and _closing_bracket(tokens) == len(tokens) - 2

    def _code(self, chunk: DeclarationText) -> PendingPassage:
        """The passage for one declaration."""
        tokens = [*chunk.scopes]
        for path, run in groupby(zip(chunk.paths, chunk.tokens, strict=True), lambda pair: pair[0]):
            inner_conditions = conditions_of(path[len(chunk.branches) :], fixed_too=True)
            tokens += [f"#if {inner_conditions}", *(text for _, text in run)]
        inner = dict.fromkeys(arm for path in chunk.paths for arm in path[len(chunk.branches) :])
        uses = uses_of(chunk.tokens)
        tokens += self.state.context(uses, is_conditional=bool(chunk.branches or inner))
        found = set().union(*(self.declared.get(line, ()) for line in chunk.lines))
        names = sorted(filter(None, found))
        # Of the names on its lines, only those that it spells, or that its macros do, are its own.
        if PASTES not in (spelled := self.state.closure(uses)):
            names = [name for name in names if identifier_of(name) in spelled]
        marks = self.portability.marks(chunk.tokens, names)
        in_force, is_unmeasured = [], self.portability.has_unlisted_record(chunk.tokens, names)
        for pragma in self.state.pragmas:
            tokens.append(pragma.word)
            if pragma.branches or is_unmeasured or not pragma.text.startswith("pack"):
                self.pragma_arms[pragma.word] = pragma.branches
                in_force.append(pragma.word)
        annotations = self._annotations(chunk.tokens) if self.functions.issuperset(names) else {}
        uses = {*uses, *marks, *in_force} - set(annotations.values())
        passage = self._passage(tokens, chunk.place, chunk.branches, uses)
        if chunk.branches and not chunk.branches[-1].read_by:
            # No compiler has seen where these declarations end, so their order counts too.
            chained = digest([self.last_code.get(chunk.branches, ""), passage.digest])
            self.last_code[chunk.branches] = passage.digest
            passage = passage._replace(digest=chained)
        inline = [scope for scope in chunk.scopes if scope.startswith("inline ")]
        is_opaque = not names or None in found
        passage = passage._replace(
            names=tuple(names),
            conditions=(*passage.conditions, *in_force, *annotations, *inline),
            opaque=" ".join(chunk.tokens[:6]) if is_opaque else "",
        )
        return PendingPassage(passage, chunk.branches, tuple(inner))

    def _annotations(self, tokens: Sequence[str]) -> dict[str, str]:
        """Find the macros in a function that a build may define as a qualifier, such as `L1_PTR`.

        Each key records a macro's neighbouring tokens. So the macro must keep its place, while the
        rest of the function may be rewritten.
        """
        annotations: dict[str, str] = {}
        statements = set()
        body_start = tokens.index("{") if "{" in tokens else 0
        for index, name in enumerate(tokens):
            found = self.state.definitions.get(name)
            if found and all(d.is_annotation and d.branches for d in found):
                annotations[
                    f"{len(annotations)}: {'|'.join(tokens[max(0, index - 1) : index + 2])}"
                ] = name
                following = " ".join(tokens[index + 1 : index + 3])
                if index > body_start and not re.fullmatch(r"\w+ (?:\w+|\*)", following):
                    statements.add(name)  # it qualifies no type, and so may be a fence
        return {word: name for word, name in annotations.items() if name not in statements}

    def _has_no_effect(self, pending: PendingPassage) -> bool:
        """Whether a passage defines a macro, such as `INLINE`, that changes no meaning in any
        build.
        """
        if not pending.definition:
            return False
        found = self.state.definitions[pending.definition.name]
        return any(d.body for d in found) and all(d.has_no_effect or not d.body for d in found)

    def _finished(self, pending: PendingPassage, varying: Mapping[str, object]) -> Passage:
        """A passage with the fields that depend on the whole header filled in."""
        passage, branches, inner, definition = pending
        unread = [arm for arm in branches[-1:] + inner if not arm.read_by]
        unskipped = [arm for arm in inner if not arm.is_explored]
        opaque = passage.opaque
        if definition:
            name, keyword = definition.name, "undef" if definition.is_undef else "define"
            is_foreign = all(d.is_undef for d in self.state.definitions[name])
            # Every reading replaced this definition, but another build may be left with it.
            is_hidden = name in varying and name not in self.declared.get(passage.place, ())
            is_hidden |= any(p.text == f'pop_macro ( "{name}" )' for p in self.state.pragmas)
            if is_foreign or is_hidden or passage.place.file in self.walk.unplaced:
                opaque = f"#{keyword} {name}"
        elif passage.names and passage.place.file in self.walk.unplaced:
            opaque = passage.names[0]
        return passage._replace(
            unread=unread[0].label if unread else "",
            unskipped=unskipped[0].label if unskipped else "",
            opaque=opaque,
        )

    def _unset_options_and_pragmas(
        self, all_pending: list[PendingPassage]
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The `CONFIG_` options and pragmas that another build may have, each with its cause."""
        known = self.known_macros.union(*self.declared.values())
        # Kconfig's IS_ENABLED(CONFIG_X) tests a macro with no #if at all.
        for name in sorted({name for pending in all_pending for name in pending.passage.uses}):
            if name.startswith("CONFIG_") and name not in known:
                yield name, (f"-D{name}",)
        for word, arms in self.pragma_arms.items():
            for arm in arms:
                arm.matters = True
            if open_arms := [arm for arm in arms if not arm.is_explored]:
                yield word, (open_arms[0].label,)


def _closing_bracket(tokens: Sequence[str]) -> int | None:
    """Where the first group in brackets ends."""
    depth = 0
    for index, text in enumerate(tokens):
        depth += (text == "(") - (text == ")")
        if text == ")" and depth == 0:
            return index
    return None
