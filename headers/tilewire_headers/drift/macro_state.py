"""Tracks the macros and pragmas that may be in force at each line, under any `#if` arms.

The real preprocessor follows one build. This follows all builds at once, so it keeps every
definition of a macro, each with the arms around it.
"""

import re
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tilewire_headers.drift.source_lines import Branch, SourceLine
from tilewire_headers.reader.tokens import digest, names_in, split
from tilewire_headers.reader.traits import is_decoration_text

PASTES = "##"
"""A marker that is put among the names that some code uses, if the code has `#` or `##`."""
ASSERTIONS = frozenset({"static_assert", "_Static_assert"})

_DEFINITION = re.compile(r"([^\s(]*)(?:\(([^)]*)\))?(.*)")
_HARMLESS_PRAGMA = re.compile(
    r"(?:once|message|warning|region|endregion|mark|(?:no)?unroll|ivdep|IWYU"
    r"|(?:GCC|clang) (?:diagnostic|unroll|ivdep|loop|warning|error|system_header))\b"
)
_LAYOUT_WORD = re.compile(r"\bpack\b|storage_order|ms_struct")


class Definition(NamedTuple):
    """One `#define` or `#undef`."""

    name: str
    tokens: tuple[str, ...]
    """First `object`, `undef` or the parameter count, then the body with `$0$` for a parameter."""
    uses: frozenset[str]
    branches: tuple[Branch, ...]

    @property
    def body(self) -> tuple[str, ...]:
        """What it expands to."""
        return self.tokens[1:]

    @property
    def is_undef(self) -> bool:
        """Whether it is an `#undef`."""
        return self.tokens[0] == "undef"

    @property
    def has_no_effect(self) -> bool:
        """Whether it expands only to linkage, a hint to the compiler or a static assertion."""
        is_assertion = bool(self.body) and self.body[0] in ASSERTIONS
        return is_assertion or (self.tokens[0] == "object" and is_decoration_text(self.body))

    @property
    def is_annotation(self) -> bool:
        """Whether it is empty, or one attribute that has no arguments and leaves layout alone."""
        attribute = re.fullmatch(r"(?:__attribute__ \( \( (\w+) \) \))?", " ".join(self.body))
        is_layout = attribute and (attribute[1] or "").strip("_") in ("packed", "aligned")
        return self.tokens[0] == "object" and bool(attribute) and not is_layout


class Pragma(NamedTuple):
    """A pragma that is in force."""

    text: str
    branches: tuple[Branch, ...]

    @property
    def word(self) -> str:
        """The pragma and its `#if` conditions as one string, for hashing and comparing."""
        return " where ".join([f"#pragma {self.text}", *conditions_of(self.branches)])


def conditions_of(branches: Iterable[Branch], *, fixed_too: bool = False) -> list[str]:
    """The conditions for these arms to be taken.

    Those that are the same in every build are left out, unless `fixed_too` is set.
    """
    words = (item for branch in branches for item in branch.words.items())
    return sorted({word for word, varies in words if varies or fixed_too})


def uses_of(tokens: Collection[str]) -> set[str]:
    """The identifiers among some tokens, with `PASTES` if the tokens quote or paste."""
    return names_in(tokens) | ({PASTES} if "#" in tokens or "##" in tokens else set())


def reachable(
    start: Iterable[str], uses: Callable[[str], Iterable[str]], ordered_names: Sequence[str]
) -> set[str]:
    """The names in `start`, and all that they use directly or indirectly.

    If any of them pastes tokens, each of `ordered_names` that begins with a reached name counts
    too.
    """
    seen: set[str] = set()
    waiting = set(start)
    while waiting:
        seen |= waiting
        waiting = {used for name in waiting for used in uses(name)} - seen
        if not waiting and PASTES in seen:
            for prefix in seen:
                first, last = (bisect_left(ordered_names, prefix + end) for end in ("", "\uffff"))
                waiting.update(ordered_names[first:last])
            waiting -= seen
    return seen


class MacroState:
    """Is fed a header's directives in order. `system_macros` are those of system headers."""

    def __init__(self, system_macros: Collection[str]) -> None:
        self.definitions: dict[str, list[Definition]] = {}
        self.pragmas: list[Pragma] = []
        self._ordered: list[str] = []
        self._system_macros = system_macros

    def define(self, line: SourceLine) -> Definition:
        """Record a `#define` or an `#undef`."""
        name, listed, body = next(_DEFINITION.finditer(line.text)).groups()
        parameters = {text: f"${n}$" for n, text in enumerate(split(listed or ""))}
        kind = "object" if listed is None else f"{len(parameters)} {'...' in parameters}"
        tokens = split(body)
        definition = Definition(
            name,
            ("undef" if line.keyword == "undef" else kind, *(parameters.get(t, t) for t in tokens)),
            frozenset(uses_of(tokens) - parameters.keys()),
            line.branches,
        )
        if name not in self.definitions:
            insort(self._ordered, name)
        self.definitions.setdefault(name, []).append(definition)
        return definition

    def open(self, arm: Branch) -> None:
        """Fill in an arm's conditions: its own holds, and those of the arms before it do not."""
        if arm.keyword != "else":
            arm.own_condition = self._condition(arm)
        for other in arm.siblings:
            if other.own_condition:
                text, holds, varies = other.own_condition
                arm.words[f"{'' if holds == (other is arm) else 'not '}{text}"] = varies

    def closure(self, names: Iterable[str]) -> set[str]:
        """The names that these may expand to, under any definition so far."""
        return reachable(names, self._uses, self._ordered)

    def context(self, uses: set[str], *, is_conditional: bool) -> list[str]:
        """Describe the definitions so far of the macros in `uses`, for a passage's hash.

        The hash then changes if the code moves past a redefinition.
        """
        reached = self.closure(uses)
        words = []
        for name in sorted(reached & self.definitions.keys()):
            found = self.definitions[name]
            if is_conditional and PASTES in reached:
                words.append(self._history(name))  # quoting shows even how a value is spelled
            elif name in uses or len(found) > 1 or found[0].branches:
                words.append(f"{name}*{len(found)}")
        return words

    def apply_pragma(self, text: str, branches: tuple[Branch, ...]) -> bool:
        """Record a pragma. Return False for one that cannot change what code means."""
        text = " ".join(split(text))
        if _HARMLESS_PRAGMA.match(text):
            return False
        pragma = Pragma(text, branches)
        if not (text in ("pack ( pop )", "pack ( )") and self._undo_pack(pragma)):
            self.pragmas.append(pragma)
        return True

    def apply_operators(self, tokens: Sequence[str], branches: tuple[Branch, ...]) -> None:
        """Record the `_Pragma` operators in some code, and in the macros that it names."""
        for index, text in enumerate(tokens):
            if text in ("_Pragma", "__pragma"):
                self.apply_pragma(_operand(tokens[index + 1 :]), branches)
            elif self.is_pragma_macro(text):
                for definition in self.definitions[text]:
                    self.apply_operators(definition.body, (*branches, *definition.branches))
            elif text in self.definitions and self._may_hide_layout_pragma(text, tokens):
                self.pragmas.append(Pragma(f"made by {text}", branches))

    def is_pragma_macro(self, name: str) -> bool:
        """Whether every definition of a name is one plain `_Pragma`, or empty."""
        definitions = self.definitions.get(name, ())
        bodies = [d.body for d in definitions if d.body]
        has_no_parameters = all(d.tokens[0] in ("object", "undef") for d in definitions)
        return bool(bodies) and has_no_parameters and all(map(_is_one_operator, bodies))

    def _may_hide_layout_pragma(self, name: str, tokens: Sequence[str]) -> bool:
        reached = self.closure([name])
        if reached.isdisjoint({"_Pragma", "__pragma"}):
            return False
        bodies = (t for n in reached for d in self.definitions.get(n, ()) for t in d.body)
        text = " ".join([*tokens, *bodies])
        is_balanced = "push" in text and "pop" in text
        return bool(_LAYOUT_WORD.search(text)) and not is_balanced

    def _undo_pack(self, closing: Pragma) -> bool:
        """Drop the `pack` pragmas that a `pack(pop)` or `pack()` undoes in every build.

        Return False if that is not certain, as when they stand under different conditions.
        """
        conditions = conditions_of(closing.branches)
        undone = []
        for pragma in reversed(self.pragmas):
            is_push = pragma.text.startswith("pack ( push")
            if conditions_of(pragma.branches) != conditions or not pragma.text.startswith("pack"):
                if pragma.text.startswith("pack") and not (is_push and pragma.branches):
                    return False
            elif "pop" in pragma.text or (is_push and "pop" not in closing.text):
                return False
            else:
                undone.append(pragma)
                if is_push:
                    break
        else:
            if "pop" in closing.text or not undone:
                return False
        self.pragmas = [p for p in self.pragmas if not any(p is gone for gone in undone)]
        return True

    def _uses(self, name: str) -> set[str]:
        return {used for definition in self.definitions.get(name, ()) for used in definition.uses}

    def _history(self, name: str, *, with_bodies: bool = True) -> str:
        """A macro's name, with a hash of each definition so far and of its conditions."""
        parts = [name]
        for definition in self.definitions.get(name, ()):
            tokens = definition.tokens if with_bodies else [str(definition.is_undef)]
            parts.append(digest([*tokens, *conditions_of(definition.branches, fixed_too=True)]))
        if name in self._system_macros:
            parts.append("system")
        return " ".join(parts)

    def _condition(self, arm: Branch) -> tuple[str, bool, bool]:
        """An arm's condition as (normal text, whether it must hold, whether builds differ on it).

        `#ifndef X` and `#if !defined(X)` both give `defined X` and False. Unless a reading has
        shown its only outcome, the text ends with a hash of the macros that it tests, and so
        changes with them.
        """
        text = " ".join(split(arm.condition))
        if arm.keyword.endswith("def"):
            text = f"{'! ' if arm.keyword.endswith('ndef') else ''}defined {text}"
        text = re.sub(r"defined \( (\w+) \)", r"defined \1", text)
        is_negated = bool(re.fullmatch(r"! (?:defined )?\w+", text))
        text = text.removeprefix("! ") if is_negated else text
        only_defined = set(re.findall(r"defined (\w+)", text))
        evaluated = self.closure(names_in(split(re.sub(r"defined \w+", "", text))))
        tested = sorted(only_defined | evaluated)
        history = [self._history(name, with_bodies=name in evaluated) for name in tested]
        varies = "'" in text or not all(map(self._is_fixed, tested))
        is_decided = bool(arm.reached_by) and not varies  # a reading shows its one outcome
        return text if is_decided else f"{text} @{digest(history, 8)}", not is_negated, varies

    def _is_fixed(self, name: str) -> bool:
        """Whether the header itself defines a macro, in the same way in every build."""
        found = self.definitions.get(name)
        if not found or found[-1].is_undef:
            return False
        return not any(branch.varies for definition in found for branch in definition.branches)


def _is_one_operator(body: Sequence[str]) -> bool:
    is_standard = len(body) == 4 and body[0] == "_Pragma" and body[2].startswith('"')
    return is_standard or (body[0] == "__pragma" and body.count("(") <= 2 and body[-1] == ")")


def _operand(tokens: Sequence[str]) -> str:
    """The pragma in the `("...")` or `(...)` with which the tokens begin."""
    depth = 0
    for index, text in enumerate(tokens):
        depth += (text == "(") - (text == ")")
        if depth <= 0:
            return " ".join(tokens[1:index]).strip('"')
    return " ".join(tokens)
