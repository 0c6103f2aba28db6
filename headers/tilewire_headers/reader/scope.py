"""The types, functions and variables that a header declares at file scope."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pycparser import c_ast

from tilewire_headers.findings import Place
from tilewire_headers.reader.declarations import CDeclaration, Node, UnsupportedError, place_of
from tilewire_headers.reader.members import RecordLayout
from tilewire_headers.reader.spelling import Spelling, describe, storage_orders
from tilewire_headers.reader.types import (
    BOOL,
    Array,
    ByteOrder,
    CRecord,
    CType,
    Integer,
    Opaque,
    Pointer,
)
from tilewire_headers.reader.unit import CompilerAnswer, Question, Unit

_SIZED = ("char", "short", "int", "long", "long long")
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_RECORDS = (c_ast.Struct, c_ast.Union)
_ELLIPSIS = Opaque("...")


class Entity(NamedTuple):
    """A declared name's syntax tree (a prototype, for a function), and the declaration it is in."""

    node: Node
    declaration: CDeclaration


class CFunction(NamedTuple):
    """A function that the header defines."""

    name: str
    place: Place
    result: CType
    parameters: dict[str, CType]
    declaration: CDeclaration

    @property
    def signature(self) -> str:
        """Its types, as in `uint32_t (uint32_t, uint8_t *)`."""
        return f"{self.result} ({', '.join(map(str, self.parameters.values()))})"


class FileScope:
    """The declarations at file scope, by name. Every size, sign and offset is the compiler's."""

    def __init__(self, unit: Unit, system_files: set[str], mentioned: set[str]) -> None:
        self.typedefs: dict[str, Entity] = {}
        self.tags: dict[str, Entity] = {}
        self.definitions: dict[str, Entity] = {}
        self.objects: dict[str, Entity] = {}
        """Variables, and functions that are only declared."""
        self.unreadable: dict[CDeclaration, UnsupportedError] = {}
        self.big_endian, self.enumerations = unit.big_endian, unit.enumerations
        self._orders = dict(storage_orders(unit.declarations, clang=unit.clang))
        self._record_orders: dict[Node, ByteOrder] = {}
        for declaration in unit.declarations:
            is_system = declaration.place.file in system_files
            if not is_system or "typedef" in declaration.names or "{" in declaration.texts:
                self._index(declaration, is_system)
        self._hold_users_of_storage_orders()
        needed = self.reachable(mentioned)
        # The first pass only gathers the questions, so that one compiler run answers them all.
        self._asked: list[Question] | None = []
        self._answers: dict[Question, CompilerAnswer | str] = {}
        self._resolve_all(needed)
        self._answers, self._asked = unit.ask(self._asked), None
        self._resolve_all(needed)

    def reachable(self, names: set[str]) -> set[str]:
        """These names, and all that their declarations use."""
        seen, waiting = set(names), list(names)
        while waiting:
            name = waiting.pop()
            for table in (self.typedefs, self.tags, self.definitions, self.objects):
                if name in table:
                    fresh = table[name].declaration.names - seen
                    seen |= fresh
                    waiting += fresh
        return seen

    def describe(self, node: Node) -> Spelling:
        """The typedef names, final type and qualifiers in a type's tree."""
        return describe(node, self.typedef_node)[0]

    def integer(self, words: Sequence[str]) -> Integer:
        """The basic type with these keywords, such as `unsigned long`."""
        base = next((w for w in ("char", "short") if w in words), None)
        base = base or " ".join(w for w in words if w == "long") or "int"
        signed = self._char_signed if list(words) == ["char"] else "unsigned" not in words
        return Integer(self.bits[base], signed)

    def function(self, name: str, length: Callable[[Node], int | None] | None = None) -> CFunction:
        """A defined function's signature. `length` evaluates an array parameter's bound."""
        node, declaration = self.definitions[name]
        parameters: dict[str, CType] = {}
        for parameter in getattr(getattr(node.type, "args", None), "params", ()):
            if not hasattr(parameter, "type"):
                parameters["..."] = _ELLIPSIS
                continue
            if isinstance(parameter.type, c_ast.ArrayDecl):
                bound = length(parameter.type.dim) if length and parameter.type.dim else None
                element = parameter.type.type
                ctype: CType = Pointer(self.resolve(element), bound, self.qualifiers(element))
            else:
                ctype = self.resolve(parameter.type)
            if isinstance(ctype, Array):
                ctype = Pointer(ctype.element, ctype.length, self.qualifiers(parameter.type))
            if ctype != Opaque("void"):
                parameters[parameter.name or f"_{len(parameters)}"] = ctype
        place = place_of(node, declaration.place)
        return CFunction(name, place, self.resolve(node.type.type), parameters, declaration)

    def resolve(
        self, node: Node, sample: str | None = None, length: Callable[[Node], int] | None = None
    ) -> CType:
        """The type that a tree declares.

        `sample` is an lvalue of the type, about which the compiler is asked. Inside a function
        there is none, and `length` evaluates array bounds.
        """
        match node:
            case c_ast.TypeDecl() | c_ast.Typename():
                return self.resolve(node.type, sample, length)
            case c_ast.PtrDecl():
                return Pointer(
                    self.resolve(node.type, None, length), None, self.qualifiers(node.type)
                )
            case c_ast.ArrayDecl():
                return self._array(node, sample, length)
            case c_ast.Struct() | c_ast.Union():
                return self._record(node, sample)
            case c_ast.Enum():
                return self._measured(sample or (node.name and f"(*(enum {node.name} *)0)"))
            case c_ast.IdentifierType():
                return self._named(node.names, sample)
            case c_ast.FuncDecl():
                listed = getattr(node.args, "params", ())
                types = [self.resolve(p.type) if hasattr(p, "type") else _ELLIPSIS for p in listed]
                result = self.resolve(node.type)
                return Opaque(f"{result} ({', '.join(map(str, types))})", (result, *types))
        return Opaque("unknown type")

    def qualifiers(self, node: Node) -> frozenset[str]:
        """The qualifiers of the type that a tree declares, through typedefs and arrays."""
        return self.describe(node).qualifiers

    def _index(self, declaration: CDeclaration, is_system: bool) -> None:
        """Parse a declaration, and enter each name that it declares in its table."""
        texts = declaration.texts
        if texts[0][0] == "#" or "_Static_assert" in texts[:2]:
            return
        if texts[:2] == ["enum", "{"] and texts[-2] == "}":
            return  # only enumerators, which need no tree
        try:
            nodes = declaration.parse(self.typedefs)
            if isinstance(order := self._orders.get(declaration), UnsupportedError):
                raise order
        except UnsupportedError as error:
            if not is_system:
                self.unreadable[declaration] = error
            return
        for node in nodes:
            entity = Entity(node, declaration)
            for inner in _defined_types(node):
                if inner.name:
                    self.tags[inner.name] = Entity(inner, declaration)
                if order:
                    self._record_orders[inner] = order
            if isinstance(node, c_ast.Typedef):
                self.typedefs.setdefault(node.name, entity)
            elif declaration.body_start:
                self.definitions[node.name] = entity
            elif getattr(node, "name", None) and (node.init or node.name not in self.objects):
                self.objects[node.name] = entity

    def _hold_users_of_storage_orders(self) -> None:
        """Keep from the prover each function that uses a struct with a `scalar_storage_order`.

        The prover stores every struct in the target's byte order, so it would misread them.
        """
        if not self._orders:
            return
        entities = [*self.tags.items(), *self.typedefs.items(), *self.objects.items()]
        ordered = {name for name, entity in entities if entity.declaration in self._orders}
        for name, (_, declaration) in self.definitions.items():
            if declaration in self._orders or ordered & self.reachable({name}):
                declaration.held = "it uses a struct with a scalar_storage_order"

    def tag_node(self, name: str) -> Node | None:
        """The tree of the struct, union or enum with this tag."""
        return self.tags[name].node if name in self.tags else None

    def typedef_node(self, name: str) -> Node | None:
        """The tree of the typedef with this name."""
        return self.typedefs[name].node if name in self.typedefs else None

    def _resolve_all(self, needed: set[str]) -> None:
        """Work out the types of the `needed` names. This runs twice; see `__init__`."""
        self._records: dict[object, CRecord] = {}
        self.types: dict[str, CType] = {}
        """Each typedef name and each `struct tag` that the header uses."""
        self.bits = {name: 8 * (self.ask(f"sizeof({name})") or 0) for name in _SIZED}
        self.bits["size_t"] = 8 * (self.ask("sizeof(sizeof(int))") or 0)
        self._char_signed = bool(self.ask("(char)-1 < 0"))
        for name in self.typedefs:
            if name in needed:
                self._typedef(name)
        for name, (node, _) in self.tags.items():
            if name in needed:
                self.types[f"{type(node).__name__.lower()} {name}"] = self.resolve(node)
        self.object_types = {
            name: self.resolve(node.type, name)
            for name, (node, _) in self.objects.items()
            if name in needed
        }

    def ask(self, text: str, image_of: str | None = None) -> int | None:
        """The compiler's value for an expression, while the scope is being built.

        In the first pass it only notes the question, and gives 1.
        """
        question = Question(text, image_of)
        if self._asked is not None:
            self._asked.append(question)
            return 1
        answer = self._answers.get(question)
        return answer.value if isinstance(answer, CompilerAnswer) else None

    def _typedef(self, name: str) -> CType:
        if name not in self.types:
            inner = self.typedefs[name].node.type
            ctype = self.types[name] = self.resolve(inner, f"(*({name} *)0)")
            if isinstance(ctype, CRecord) and ctype.name.endswith("{...}"):
                ctype.name = name
        return self.types[name]

    def _named(self, words: list[str], sample: str | None) -> CType:
        if words == ["_Bool"]:
            return BOOL
        if set(words) <= _INTEGER_WORDS:
            ctype: CType = self.integer(words)
        elif words[0] in self.typedefs:
            ctype = self._typedef(words[0])
        else:
            return Opaque(" ".join(words))
        # An attribute such as `mode` can change a type's size, so the compiler has the last word.
        measurable = isinstance(ctype, Integer) and not ctype.boolean
        return self._measured(sample) if sample and measurable else ctype

    def _measured(self, sample: str | None) -> CType:
        """The integer type of an lvalue, with the size and sign that the compiler gives it."""
        if sample:
            size, signed = (
                self.ask(f"sizeof({sample})"),
                self.ask(f"(__typeof__({sample}))-1 < 1"),
            )
            if size is not None and signed is not None and size <= 8:
                return Integer(size * 8, bool(signed))
        return Opaque("integer of unknown size")

    def _array(self, node: Node, sample: str | None, length: Callable[[Node], int] | None) -> CType:
        element = self.resolve(node.type, sample and f"{sample}[0]", length)
        if sample:
            count = self.ask(f"sizeof({sample}) / sizeof({sample}[0])")
            return Array(element, count or 0)
        if length:
            return Array(element, length(node.dim) if node.dim else 0)
        return Opaque("array of unknown length")

    def _record(self, node: Node, sample: str | None) -> CRecord:
        name = f"{type(node).__name__.lower()} {node.name or '{...}'}"
        fallback = Place("", 0)
        if node.name:
            known = self.tags.get(node.name)
            if known is None or (node.decls is not None and node is not known.node):
                return CRecord(name, place_of(node, fallback))  # incomplete, or local to a function
            node, sample = known.node, f"(*({name} *)0)"
        if node not in self._records:
            record = self._records[node] = CRecord(name, place_of(node, fallback))
            order = self._record_orders.get(node)
            record.big_endian = order == "big" if order else self.big_endian
            if sample:
                complete = RecordLayout(self, record, sample, order).add_members(node, ())
                size = self.ask(f"sizeof({sample})")
                record.size_bytes = size if complete else None
                record.alignment_bytes = self.ask(f"__alignof__(__typeof__({sample}))") or 0
        return self._records[node]


def _defined_types(node: Node) -> Iterator[Node]:
    """The structs, unions and enums that a declaration defines, in its order."""
    waiting = [node]  # a long sum is a deep tree, so this must not recurse
    while waiting:
        node = waiting.pop()
        if isinstance(node, c_ast.Enum):
            if node.values:
                yield node
            continue
        if isinstance(node, _RECORDS) and node.decls is not None:
            yield node
        waiting += reversed(list(node))
