"""C++ edits that leave every layout alone, and still change a value or a written byte."""

from tests.headers.drift.test_accounting import verdicts_against_header_and_lock, versions

# In each, `«old»new»` marks the edit. Beside it is the name that must be undecided.
EDITS = {
    "struct A { unsigned op«» = 5»; };": "A::op",
    "struct B { unsigned op; «»B() : op(5) {}» };": "B::B",
    "template <int N> struct Base { unsigned op = N; };\nstruct C : Base<«1»2»> {};": "struct C",
    "using Alias = Base<«3»4»>;": "Alias",
    "using Five = Base<5>;\nusing Six = Base<6>;\nstruct D { «Five»Six» head; };": "struct D",
    "struct R { static constexpr int kOp = 1; };\nstruct W { static constexpr int kOp = 2; };\n"
    "struct E : «R»W» { int a; };": "struct E",
    "struct F : R { «»static constexpr int kOp = 7;» int a; };": "F::kOp",
    "namespace g { constexpr int N = 1;\nnamespace h { «»constexpr int N = 2;»\nint x; } }": (
        "g::h::N"
    ),
    "namespace i { «inline»» namespace v1 {\nconstexpr int M = 1; } }": "i::v1::M",
    "namespace j { struct P { char a; «»char n;» short b; };\nconstexpr P kP{1, 2}; }": "j::kP",
    "enum class K { X, «»Y,» Count };\ntemplate <class T> int at() { return int(K::Count); }": "at",
    "struct S { int get() const { return 1; } };\n"
    "struct T : S { int a;\n«»int get() const { return 2; }» };": "T::get",
    "namespace u { constexpr int N = 3; }\n"
    "namespace g::v { int y;\n«»using u::N;» }": "g::v::using::u::N",
    "namespace j { template <class X> P make() { return {1, 2}; } }": "j::make",
    "enum class L { X = 1 };\nenum class M { X = 2 };\nusing Code = «L»M»;": "Code",
    "enum Flag { kA = 1 };\n«»inline Flag operator|(Flag, Flag) { return kA; }»": "operator",
    "struct G { int a;\n«»G &operator=(const G &) { return *this; }» };": "G::operator",
    "namespace a { inline int f() { return 1; }\n"
    "namespace b { int x;\n«»inline int f() { return 2; }» } }": "a::b::f",
    "namespace c { struct Q { int a; };\n"
    "namespace d { int x;\n«»struct Q { char a; };» } }": "struct c::d::Q",
    "namespace w { inline int pick(char) { return 1; } }\ninline int pick(int) { return 2; }\n"
    "«»using namespace w;»": "using::w",
    "inline int over(int) { return 1; } «»inline int over(char) { return 2; }»": "over",
}
HARMLESS = [
    "struct Plain { int a; «»int twice() const { return 2 * a; }» };\nstruct Outer { Plain p; };",
    "constexpr int Size = 9;\nenum class Field { Kind, «»Size» };",
    "«»struct Fresh { int op = 1; Fresh() {} bool operator!() const { return 0; } };»",
    "namespace v1 { inline int size() { return 1; } }\n"
    "namespace v2 { int z;\n«»inline int size() { return 2; }» }",
]


def test_each_edit_is_undecided_against_a_header_or_its_lock(need, tmp_path):
    need("c++")
    old, new = versions(tmp_path, "\n".join([*EDITS, *HARMLESS]))
    for verdicts in verdicts_against_header_and_lock(old, new, language="c++"):
        blocking = {name: verdict for name, verdict in verdicts.items() if verdict != "compatible"}
        assert blocking == dict.fromkeys(EDITS.values(), "undecided")
