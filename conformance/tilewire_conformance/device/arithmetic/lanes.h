/* Vectors of fp32 words, in the vector extensions of GCC and Clang. A comparison gives -1 in each
 * lane where it holds. */
#include <stdint.h>
#include <string.h>

#if defined __AVX512F__
#define LANES 16
#elif defined __AVX2__
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define NO_UNROLL _Pragma("GCC unroll 1")

typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES)));

static const Ints ZERO;

INLINE Ints choose(Ints where, Ints yes, Ints no) { return (where & yes) | (~where & no); }

#if LANES == 16
#include <immintrin.h>
#define X86(name, a, b) ((Ints)_mm512_##name##_epi32((__m512i)(a), (__m512i)(b)))
#elif LANES == 8
#include <immintrin.h>
#define X86(name, a, b) ((Ints)_mm256_##name##_epi32((__m256i)(a), (__m256i)(b)))
#endif
#ifdef X86
INLINE Ints max(Ints a, Ints b) { return X86(max, a, b); }
INLINE Ints min(Ints a, Ints b) { return X86(min, a, b); }
INLINE Ints shift_right(Ints x, Ints bits) { return X86(srav, x, bits); }
#else
INLINE Ints max(Ints a, Ints b) { return choose(a > b, a, b); }
INLINE Ints min(Ints a, Ints b) { return choose(a < b, a, b); }
INLINE Ints shift_right(Ints x, Ints bits) { return x >> min(bits, ZERO + 31); }
#endif

INLINE Ints shift_left(Ints x, int bits) { return (Ints)((Words)x << bits); }
INLINE Ints magnitude(Ints x) { return max(x, -x); }
INLINE Ints with_sign(Ints x, Ints word) { return (x ^ (word >> 31)) - (word >> 31); }
INLINE Floats to_float(Ints x) { return __builtin_convertvector(x, Floats); }

INLINE int all_lanes(Ints holds) {
    uint64_t parts[LANES / 2], all = ~0ull;
    memcpy(parts, &holds, sizeof parts);
    for (int i = 0; i < LANES / 2; i++)
        all &= parts[i];
    return all == ~0ull;
}

INLINE Ints exponent_of(Ints word) { return (word >> 23) & 0xFF; }
INLINE Ints significand_of(Ints word) {
    return ((word & 0x7FFFFF) | 0x800000) & (exponent_of(word) > 0);
}
