#pragma once
#include <array>
#include <cstddef>
#include <cstdint>

#define LANES (wire::kLanes * 2)
#define PACK(op) (static_cast<uint32_t>(op) << wire::kShift)

namespace wire {
inline constexpr std::uint32_t kLanes = 4, kShift{24};
constexpr std::int8_t kBelow = -3;
constexpr std::uint64_t kLarge = 0xFFFF'0000'0000'0001ull;
constexpr float kRatio = 0.5f;
constexpr std::array<std::uint8_t, 2> kTable{1, 2};
enum class Op : std::uint8_t { Nop, Copy = 7, Fill };
enum Flag : std::uint16_t { kFirst = 1 << 0, kLast = 1 << 15 };
constexpr Op kDefault = Op::Copy;
using Address = std::uint64_t;

namespace v2::detail {
struct Base {
    Op op;
    Flag flags;
};
}  // namespace v2::detail

struct alignas(16) Command : v2::detail::Base {
    static constexpr unsigned kWords = 12;
    enum Mode : std::uint8_t { kFast, kSafe };
    struct Empty {};
    Mode mode;
    Empty mark;
    std::uint32_t low : 3, : 4, high : 17;
    alignas(8) std::array<std::uint16_t, 3> shape;
    union {
        Address address;
        struct {
            std::uint32_t bank, row;
        } paged;
    };
    bool last;
    static_assert(kWords == 12);
    bool is_copy() const { return op == Op::Copy; }
};

#pragma pack(push, 1)
class Packed {
public:
    std::uint8_t kind;
    std::uint64_t wide : 40;
    std::int32_t grid[2][3];
    const Packed *next;
};
#pragma pack(pop)

template <class T, int N> struct Ring {
    T slots[N];
    std::uint8_t head;
};
using Words = Ring<std::uint32_t, 2>;
template <class T> constexpr T twice(T value) { return value + value; }

[[nodiscard]] constexpr std::uint32_t header(Op op, std::uint32_t length) noexcept {
    constexpr std::uint32_t mask = (1u << kShift) - 1;
    return static_cast<std::uint32_t>(op) << kShift | (length & mask);
}
inline bool is_fill(std::uint32_t word) { return Op(word >> kShift) == Op::Fill; }
inline int widen(int value) { return twice(value); }
inline int pick(int) { return 1; }
inline int pick(unsigned) { return 2; }
}  // namespace wire

extern "C" {
typedef struct {
    std::uint16_t a;
    std::uint32_t b;
} plain_t;
}
