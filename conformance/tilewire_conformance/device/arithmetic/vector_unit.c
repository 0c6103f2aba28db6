/* Blackhole's vector unit on fp32 words. vector_unit.py is the reference and explains the
 * arithmetic; this file gives the same bits. */
#include "lanes.h"

#define OUTLINE static __attribute__((noinline))
#define SIGN INT32_MIN
#define WORD(bits) (ZERO + (int32_t)(bits))
#define INF WORD(0x7F800000)
#define NAN_WORD WORD(0x7FC00000)
#define ONE WORD(0x3F800000)
#define TWO WORD(0x40000000)
#define LOG2_E WORD(0x3FB8AA3B)

/* Each multiply-add waits for the one before, so several vectors take every step together. */
enum { BATCH = 8 };
typedef Ints Batch[BATCH];
#define EACH NO_UNROLL for (int i = 0; i < BATCH; i++)

INLINE Ints with_exponent(Ints word, Ints exponent) {
    return (word & ~INF) | shift_left(exponent, 23);
}

INLINE Ints shift_sticky(Ints x, Ints bits) {
    Ints left = shift_right(x, bits);
    return left | ((shift_right(x - 1, bits) == left) & min(left, ZERO + 1));
}

/* The top 28 bits of the product of two significands, with a sticky last bit. */
INLINE Ints cut_product(Ints x, Ints y) {
    Ints low = (x & 0xFFF) * (y & 0xFFF);
    Ints middle = (x >> 12) * (y & 0xFFF) + (x & 0xFFF) * (y >> 12) + (low >> 12);
    Ints lost = (middle & 0xFF) | (low & 0xFFF);
    return (((x >> 12) * (y >> 12) << 4) + (middle >> 8)) | min(lost, ZERO + 1);
}

/* The low 31 bits of the word for size * 2^(top - 153). Conversion to float rounds to even. */
INLINE Ints rounded(Ints size, Ints top) {
    Ints bits = (Ints)to_float(size);
    Ints unrounded = (Ints)to_float(size & ~(size >> 1)) >> 23; /* 126 plus the bit length */
    Ints exponent = unrounded + top - 153;
    Ints normal = choose(exponent > 254, INF, (Ints)((Words)bits + ((Words)(top - 153) << 23)));
    Ints carries = (shift_right(size, max(unrounded - 150, ZERO)) == 0xFFFFFF);
    return choose(exponent > 0, normal, carries & 0x800000);
}

INLINE Ints multiply_add(Ints x, Ints y, Ints z) {
    Ints sign = (x ^ y) & SIGN, zero = sign & z, ez = exponent_of(z);
    Ints exponent = exponent_of(x) + exponent_of(y) - 127, top = max(exponent, ez);
    Ints product = cut_product(significand_of(x), significand_of(y));
    Ints total = with_sign(shift_sticky(product, top - exponent), sign) +
                 with_sign(shift_sticky(significand_of(z) << 3, top - ez), z);
    Ints result = choose(total == 0, zero, rounded(magnitude(total), top) | (total & SIGN));

    Ints factor_size = max(x & ~SIGN, y & ~SIGN), z_size = z & ~SIGN;
    result = choose((product == 0) | (exponent < 0), choose(ez > 0, z, zero), result);
    result = choose((factor_size == INF) | (exponent > 254), sign | INF, result);
    result = choose(z_size == INF, z, result);
    Ints undefined = (factor_size == INF) & ((product == 0) | ((z ^ sign) == (INF | SIGN)));
    return choose(undefined | (max(factor_size, z_size) > INF), NAN_WORD, result);
}

OUTLINE Ints mad(Ints x, Ints y, Ints z) { return multiply_add(x, y, z); }

/* Where operands and result are well inside the normal range, `mul` and `add` equal IEEE's. */
INLINE Ints is_ordinary(Ints word) { return (Ints)((Words)(exponent_of(word) - 2) < 252); }
OUTLINE Ints mul(Ints x, Ints y) {
    Ints ieee = (Ints)((Floats)x * (Floats)y);
    return all_lanes(is_ordinary(x) & is_ordinary(y) & is_ordinary(ieee)) ? ieee : mad(x, y, ZERO);
}
OUTLINE Ints add(Ints x, Ints y) {
    Ints ieee = (Ints)((Floats)x + (Floats)y);
    return all_lanes(is_ordinary(x) & is_ordinary(y) & is_ordinary(ieee)) ? ieee : mad(ONE, x, y);
}

#define MINUS_LN_2_HEAD WORD(0xBF317200)
#define MINUS_LN_2_TAIL WORD(0xB5BFBE8E)
static const int32_t EXP_POLYNOMIAL[] = {0x3AB4A000, 0x3C092F6E, 0x3D2AADAD,
                                         0x3E2AAA28, 0x3EFFFFFB, 0x3F800000};

/* The nearest integer to a float, with ties away from zero, limited to 32767 in magnitude. */
INLINE Ints nearest_integer(Ints word) {
    Floats size = (Floats)min(word & ~SIGN, WORD(0x46FFFE00));
    return with_sign((__builtin_convertvector(size + size, Ints) + 1) >> 1, word);
}

/* Shortcuts for a host that has a fused multiply-add. Each one either gives the bits of the general
 * code for the whole batch and returns 1, or changes nothing and returns 0.
 *
 * The unit rounds the product to odd, three bits below the addend's last. If the addend is the
 * larger term and the sum is at least half of it, two of those bits remain below the result's last.
 * Rounding to odd and then to nearest is then the same as rounding once, as IEEE does. */
#if defined __FMA__ || defined __ARM_FEATURE_FMA
INLINE Ints fused(Ints x, Ints y, Ints z) {
    Floats a = (Floats)x, b = (Floats)y, result = (Floats)z;
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = __builtin_fmaf(a[lane], b[lane], result[lane]);
    return (Ints)result;
}

INLINE int quick_exponential(Batch a) {
    Batch power, remainder, result;
    Ints applies = ~ZERO;
    UNROLL for (int i = 0; i < BATCH; i++) {
        /* Everything from -88 down gives 0, and masked attention scores lie there. */
        Ints x = choose((Floats)a[i] < -88.0f, WORD(0xC2B00000), a[i]);
        power[i] = nearest_integer((Ints)((Floats)x * (Floats)LOG2_E));
        Floats whole = to_float(power[i]), tail = whole * (Floats)MINUS_LN_2_TAIL;
        Ints head = fused((Ints)whole, MINUS_LN_2_HEAD, x); /* the product has only 23 bits */
        applies &= ((Floats)x < 88.0f) & ((head & ~SIGN) >= ((Ints)(4.0f * tail) & ~SIGN));
        remainder[i] = fused((Ints)whole, MINUS_LN_2_TAIL, head);
        result[i] = WORD(EXP_POLYNOMIAL[0]);
    }
    if (!all_lanes(applies))
        return 0;
    /* The remainder is below 0.35, so each coefficient is over twice the product that it joins. */
    for (int k = 1; k < 6; k++)
        UNROLL for (int i = 0; i < BATCH; i++)
            result[i] = fused(result[i], remainder[i], WORD(EXP_POLYNOMIAL[k]));
    UNROLL for (int i = 0; i < BATCH; i++) {
        Ints last = fused(result[i], remainder[i], ONE), exponent = exponent_of(last) + power[i];
        a[i] = with_exponent(last, exponent) & (exponent > 0);
    }
    return 1;
}

/* The unit's 2 - x * y, where x * y is close to 1. The sum is too small for the rule above, so the
 * product is rounded to odd here, in units of 2^-25. */
INLINE Floats two_minus_product(Floats x, Floats y) {
    Floats product = x * y;
    Floats rest = (Floats)fused((Ints)x, (Ints)y, (Ints)product ^ SIGN) * 0x1p25f;
    Ints whole_rest = __builtin_convertvector(rest, Ints);
    Ints below = __builtin_convertvector(product * 0x1p25f, Ints) + whole_rest +
                 (rest < to_float(whole_rest));
    return to_float((1 << 26) - (below | ((rest != to_float(whole_rest)) & 1))) * 0x1p-25f;
}

/* Sigmoid's two Newton steps, for divisors of at least 1. */
INLINE int quick_inverse(Batch divisor, const Batch estimate) {
    Ints applies = ~ZERO;
    UNROLL for (int i = 0; i < BATCH; i++) applies &= (Floats)divisor[i] < 0x1p120f;
    if (!all_lanes(applies))
        return 0;
    Floats better[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++)
        better[i] =
            two_minus_product((Floats)divisor[i], (Floats)estimate[i]) * (Floats)estimate[i];
    UNROLL for (int i = 0; i < BATCH; i++)
        divisor[i] = (Ints)(two_minus_product((Floats)divisor[i], better[i]) * better[i]);
    return 1;
}
#else
#define quick_exponential(a) 0
#define quick_inverse(divisor, estimate) 0
#endif

static void exponential(Batch a) {
    if (quick_exponential(a))
        return;
    Batch power, polynomial;
    EACH {
        power[i] = nearest_integer(mul(a[i], LOG2_E));
        polynomial[i] = WORD(EXP_POLYNOMIAL[0]);
    }
    EACH a[i] = mad((Ints)to_float(power[i]), MINUS_LN_2_HEAD, a[i]);
    EACH a[i] = mad((Ints)to_float(power[i]), MINUS_LN_2_TAIL, a[i]);
    for (int k = 1; k < 6; k++)
        EACH polynomial[i] = mad(polynomial[i], a[i], WORD(EXP_POLYNOMIAL[k]));
    EACH {
        Ints result = mad(polynomial[i], a[i], ONE), exponent = exponent_of(result) + power[i];
        Ints in_range = with_exponent(result, exponent) & (exponent > 0);
        a[i] = choose(exponent > 254, mul(INF, polynomial[i]), in_range);
    }
}

INLINE Ints reciprocal_estimate(Ints x) {
    Ints exponent = exponent_of(x);
    Floats quotient = 65536.0f / to_float(257 + 2 * ((x >> 16) & 0x7F));
    Ints fraction = (__builtin_convertvector(quotient + 0.5f, Ints) - 128) << 16;
    Ints size = with_exponent(fraction, 253 - exponent) & (exponent < 253);
    return (x & SIGN) | choose(exponent > 0, size, INF);
}

static void sigmoid(Batch x) {
    Batch residual, better, last;
    EACH x[i] ^= SIGN;
    exponential(x);
    EACH x[i] = add(x[i], ONE);
    Batch estimate;
    EACH estimate[i] = reciprocal_estimate(x[i]);
    if (quick_inverse(x, estimate))
        return;
    EACH residual[i] = mad(x[i], estimate[i], TWO | SIGN);
    EACH better[i] = mul(residual[i] ^ SIGN, estimate[i]);
    EACH last[i] = mad(x[i] ^ SIGN, better[i], TWO);
    EACH x[i] = choose(residual[i] < 0, mul(better[i], last[i]), estimate[i]);
}

static void silu(Batch x) {
    Batch gate;
    memcpy(gate, x, sizeof gate);
    sigmoid(gate);
    EACH x[i] = mul(x[i], gate[i]);
}

/* Kernels apply recip and rsqrt to only one number for each row, so these need not be fast. */
static void recip(Batch x) {
    EACH {
        Ints negated = with_exponent(x[i] | SIGN, ZERO + 126), y = LOG2_E;
        for (int step = 0; step < 3; step++)
            y = mul(y, add(TWO, mul(negated, y)));
        Ints exponent = exponent_of(y) - exponent_of(x[i]) + 126;
        x[i] = (x[i] & SIGN) | (with_exponent(y, exponent) & (exponent > 0));
    }
}

static void rsqrt(Batch x) {
    EACH {
        Ints y = 0x5F1110A0 - ((x[i] & ~SIGN) >> 1), error = mul(y ^ SIGN, mul(x[i], y));
        y = mul(y, mad(error, add(WORD(0x40103626), error), WORD(0x401214C9)));
        Ints half = choose(exponent_of(y) == 255, y, (Ints)((Words)y - 0x800000));
        Ints result = mad(mad(y ^ SIGN, mul(x[i], y), ONE), half, y) & (x[i] != INF);
        x[i] = choose(x[i] < 0, NAN_WORD, choose(x[i] == 0, INF, result));
    }
}

static void copy(Batch x) {
    EACH {
        Ints exponent = exponent_of(x[i]);
        x[i] &= choose(exponent == 255, INF | SIGN, ~WORD(0x1FFF)) & (exponent > 0);
    }
}

INLINE size_t batch_bytes(int64_t words) {
    return 4 * (size_t)(words < BATCH * LANES ? words : BATCH * LANES);
}

/* Apply a function to `dst` in place. They are numbered in the order of vector_unit.FUNCTIONS. */
void tilewire_function(uint32_t *dst, int64_t count, int64_t number) {
    static void (*const functions[])(Batch) = {exponential, sigmoid, silu, recip, rsqrt, copy};
    for (int64_t first = 0; first < count; first += BATCH * LANES) {
        Batch x = {0};
        memcpy(x, dst + first, batch_bytes(count - first));
        functions[number](x);
        EACH x[i] &= (exponent_of(x[i]) > 0) | SIGN;
        memcpy(dst + first, x, batch_bytes(count - first));
    }
}

/* dst = x * y + dst. */
void tilewire_multiply_add(const uint32_t *x, const uint32_t *y, uint32_t *dst, int64_t count) {
    for (int64_t first = 0; first < count; first += BATCH * LANES) {
        Batch a = {0}, b = {0}, c = {0};
        size_t size = batch_bytes(count - first);
        memcpy(a, x + first, size), memcpy(b, y + first, size), memcpy(c, dst + first, size);
        EACH c[i] = mad(a[i], b[i], c[i]);
        memcpy(dst + first, c, size);
    }
}
