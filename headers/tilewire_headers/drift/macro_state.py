"""What the directives before a line may have done, under any arms: macros and pragmas."""

import re
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tilewire_headers.drift.source_lines import Branch, SourceLine
from tilewire_headers.reader.tokens import digest, names_in, split
from tilewire_headers.reader.traits import is_decoration_text

PASTES = "##"
"""Stands among the names that some text uses if it quotes or pastes tokens."""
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
    """Its parameter count, or `undef`, and then its body with numbers for its parameters."""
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
        """Whether it gives only linkage, advice to the compiler or a static assertion."""
        is_assertion = bool(self.body) and self.body[0] in ASSERTIONS
        return is_assertion or (self.tokens[0] == "object" and is_decoration_text(self.body))

    @property
    def is_annotation(self) -> bool:
        """Whether it is empty, or one attribute with no arguments that is not about layout."""
        attribute = re.fullmatch(r"(?:__attribute__ \( \( (\w+) \) \))?", " ".join(self.body))
        is_layout = attribute and (attribute[1] or "").strip("_") in ("packed", "aligned")
        return self.tokens[0] == "object" and bool(attribute) and not is_layout


class Pragma(NamedTuple):
    """A pragma that is in force."""

    text: str
    branches: tuple[Branch, ...]

    @property
    def word(self) -> str:
        """The pragma with its conditions."""
        return " where ".join([f"#pragma {self.text}", *conditions_of(self.branches)])


def conditions_of(branches: Iterable[Branch], *, fixed_too: bool = False) -> list[str]:
    """What must hold in a build for these arms to be taken."""
    words = (item for branch in branches for item in branch.words.items())
    return sorted({word for word, varies in words if varies or fixed_too})


def uses_of(tokens: Collection[str]) -> set[str]:
    """The names among tokens, and `PASTES` if they quote or paste."""
    return names_in(tokens) | ({PASTES} if "#" in tokens or "##" in tokens else set())


def reachable(
    start: Iterable[str], uses: Callable[[str], Iterable[str]], ordered_names: Sequence[str]
) -> set[str]:
    """These names and all that they use. Pasting may make any name that begins with one of them."""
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
    """Takes the directives in order. `system_macros` are those that system headers define."""

    def __init__(self, system_macros: Collection[str]) -> None:
        self.definitions: dict[str, list[Definition]] = {}
        self.pragmas: list[Pragma] = []
        self._ordered: list[str] = []
        self._system_macros = system_macros

    def define(self, line: SourceLine) -> Definition:
        """Take a `#define` or an `#undef`."""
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
        """Work out an arm's words: its own condition holds, and those before it do not."""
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
        """How the macros that some code uses stand at this point, so that moving either shows."""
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
        """Take a pragma. False if it is one that cannot change what code means."""
        text = " ".join(split(text))
        if _HARMLESS_PRAGMA.match(text):
            return False
        pragma = Pragma(text, branches)
        if not (text in ("pack ( pop )", "pack ( )") and self._undo_pack(pragma)):
            self.pragmas.append(pragma)
        return True

    def apply_operators(self, tokens: Sequence[str], branches: tuple[Branch, ...]) -> None:
        """Take the `_Pragma` operators in some code, and in the macros that it names."""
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
        bodies = [d.body for d in self.definitions.get(name, ()) if d.body]
        return bool(bodies) and all(
            d.tokens[0] in ("object", "undef") for d in self.definitions[name]
        ) and all(map(_is_one_operator, bodies))  # fmt: skip

    def _may_hide_layout_pragma(self, name: str, tokens: Sequence[str]) -> bool:
        reached = self.closure([name])
        if reached.isdisjoint({"_Pragma", "__pragma"}):
            return False
        bodies = (t for n in reached for d in self.definitions.get(n, ()) for t in d.body)
        text = " ".join([*tokens, *bodies])
        is_balanced = "push" in text and "pop" in text
        return bool(_LAYOUT_WORD.search(text)) and not is_balanced

    def _undo_pack(self, closing: Pragma) -> bool:
        """Drop the packs that a `pack(pop)` or `pack()` under the same conditions undoes."""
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
        """Each definition of a macro so far, with its conditions."""
        steps = (
            digest([*(d.tokens if with_bodies else [str(d.is_undef)]), *conditions])
            for d in self.definitions.get(name, ())
            for conditions in [conditions_of(d.branches, fixed_too=True)]
        )
        return " ".join([name, *steps, *(["system"] if name in self._system_macros else [])])

    def _condition(self, arm: Branch) -> tuple[str, bool, bool]:
        """A condition in one spelling, whether it is to hold, and whether builds may differ on it.

        The spelling ends with a hash of the macros that it tests, so that it changes with them.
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
