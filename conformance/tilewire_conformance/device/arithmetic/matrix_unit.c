/* Blackhole's matrix unit on fp32 words. matrix_unit.py is the reference and explains the
 * arithmetic; this file gives the same bits. Each lane is one column of the result. */
#include <stdlib.h>

#include "lanes.h"

enum {
    TILE = 32,
    VECTORS = TILE / LANES, /* in a row of a tile */
    BAND = 8 / VECTORS,     /* rows that make eight vectors */
    GROUP = 8,
    GROUPS = TILE / GROUP,
    BLOCK_TILES = 4, /* a block has this many tiles of the result each way */
    BLOCK = BLOCK_TILES * TILE,
    BIAS = 127,
    NO_POWER = -512, /* stands for the power of a zero, and loses every maximum */
    TAME_POWER = 48, /* up to here, a group's products and their sum fit in a float */
};

static const int PHASE_OFFSETS[4] = {0, 5, 7, 12};

INLINE Ints slice_a(Ints word, int low) {
    return low ? (significand_of(word) >> 14) & 31 : significand_of(word) >> 19;
}
INLINE Ints slice_b(Ints word, int low) {
    return low ? (significand_of(word) >> 10) & 0x78 : significand_of(word) >> 17;
}

/* x / 2^bits with ties toward +inf, given 2x. */
INLINE Ints round_up(Ints twice, Ints bits) { return (shift_right(twice, bits) + 1) >> 1; }

/* The first half of a step of the accumulator: two terms and DST, aligned and added. The sum is
 * worth total * 2^(top - 150). A term's value comes shifted left by 14. */
typedef struct {
    Ints total, top;
} Sum;

INLINE Sum align_and_add(Ints t1, Ints g1, Ints t2, Ints g2, Ints dst, int bf16) {
    Ints held = exponent_of(dst), top = max(max(g1, g2), held);
    Ints one = round_up(t1, top - g1), two = round_up(t2, top - g2);
    Ints old = round_up(significand_of(dst) + significand_of(dst), top - held);
    if (bf16) {
        one = (one + 0x1000) & ~0x1FFF;
        two = (two + 0x1000) & ~0x1FFF;
        old = (old + 0x1000) & ~0x1FFF;
    }
    return (Sum){one + two + with_sign(old, dst), top};
}

/* The second half. Conversion to float does the work, and a sticky bit sends its ties upward. */
INLINE Ints normalise(Sum sum, int bf16) {
    Ints size = magnitude(sum.total);
    Ints bits = (Ints)to_float(size + size - (size > 0xFFFFFF));
    if (bf16) /* the summands are multiples of 2^13, so that conversion lost only the sticky bit */
        bits = (bits + 0x8000) & ~0xFFFF;
    Ints exponent = (bits >> 23) + (sum.top - 151);
    Ints word = shift_left(min(exponent, ZERO + 255), 23) | (bits & 0x7FFFFF & (exponent < 255));
    return (word | (sum.total & INT32_MIN)) & (min(size, exponent) > 0);
}

INLINE Ints multiply(Ints a, Ints b, Ints dst, int phases, int bf16) {
    Ints ea = exponent_of(a), eb = exponent_of(b);
    /* Into a cleared fp32 DST, the four phases add up to the exact product of SrcA's top 10 bits
     * and SrcB's top 11, unless a phase underflows or the product overflows. So does IEEE. */
    if (phases == 4 && !bf16) {
        Ints sum = ea + eb - BIAS, is_zero = min(ea, eb) == 0;
        Ints is_ordinary = (sum > PHASE_OFFSETS[3]) & (sum < 254) & (max(ea, eb) < 255);
        if (all_lanes((is_zero | is_ordinary) & (exponent_of(dst) == 0)))
            return (Ints)((Floats)(a & ~0x3FFF & ~is_zero) * (Floats)(b & ~0x1FFF & ~is_zero));
    }
    for (int phase = 0; phase < phases; phase++) {
        Ints g = ea + eb - BIAS - PHASE_OFFSETS[phase], kept = min(min(ea, eb), g) > 0;
        Ints t = with_sign(slice_a(a, phase & 1) * slice_b(b, phase & 2) << 14, a ^ b);
        dst = normalise(align_and_add(t & kept, g & kept, ZERO, ZERO, dst, bf16), bf16);
    }
    return dst;
}

INLINE Ints add(Ints a, Ints b, Ints dst, int bf16) {
    Ints ea = exponent_of(a), eb = exponent_of(b), g = max(ea, eb);
    Ints t = with_sign(round_up(significand_of(a) >> 13 << 1, g - ea), a) +
             with_sign(round_up(significand_of(b) >> 13 << 1, g - eb), b);
    return normalise(align_and_add(shift_left(t, 14), g, ZERO, ZERO, dst, bf16), bf16);
}

/* No phases means an addition. */
INLINE void some_lanes(const uint32_t *a, const uint32_t *b, uint32_t *dst, size_t lanes,
                       int phases, int bf16) {
    Ints x = ZERO, y = ZERO, z = ZERO;
    memcpy(&x, a, 4 * lanes), memcpy(&y, b, 4 * lanes), memcpy(&z, dst, 4 * lanes);
    z = phases ? multiply(x, y, z, phases, bf16) : add(x, y, z, bf16);
    memcpy(dst, &z, 4 * lanes);
}

/* dst += a * b in this many phases, or dst += a + b if that is 0. */
void tilewire_elementwise(const uint32_t *a, const uint32_t *b, uint32_t *dst, int64_t count,
                          int64_t phases, int64_t bf16) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        some_lanes(a + i, b + i, dst + i, LANES, (int)phases, (int)bf16);
    some_lanes(a + i, b + i, dst + i, (size_t)(count - i), (int)phases, (int)bf16);
}

typedef Ints Tile[TILE][VECTORS];

/* A source register, prepared once for all the products that it takes part in. */
typedef struct {
    Tile words;
    Tile powers;                     /* the exponents without their bias */
    Floats slices[2][TILE][VECTORS]; /* high and low, signed, times 2^power */
    int tame;                        /* no power lies beyond TAME_POWER */
    int is_src_a;
} Source;

#define ELEMENT(tile, row, column) ((tile)[row][(column) / LANES][(column) % LANES])

typedef struct {
    Tile dst[BLOCK_TILES][BLOCK_TILES];
    Source src_a[BLOCK_TILES], src_b;
} Workspace;

static void load(Tile tile, const uint32_t *from, int64_t pitch, int rows, int columns) {
    if (rows < TILE || columns < TILE)
        memset(tile, 0, sizeof(Tile));
    for (int row = 0; row < rows; row++) {
        if (columns == TILE)
            memcpy(tile[row], from + row * pitch, 4 * TILE);
        else
            memcpy(tile[row], from + row * pitch, 4 * (size_t)columns);
    }
}

INLINE void prepare(Source *source, int is_src_a) {
    /* SrcB is enlarged by too little to change a rounding, unless that rounding is a tie. */
    const float nudge = is_src_a ? 1.0f : 1.0f + 0x1p-14f;
    Ints widest = ZERO;
    for (int row = 0; row < TILE; row++)
        for (int v = 0; v < VECTORS; v++) {
            Ints word = source->words[row][v], power = exponent_of(word) - BIAS;
            Floats scale = (Floats)(word & ~0x7FFFFF) * nudge;
            for (int low = 0; low < 2; low++)
                source->slices[low][row][v] =
                    scale * to_float(is_src_a ? slice_a(word, low) : slice_b(word, low));
            source->powers[row][v] = choose(power > -BIAS, power, ZERO + NO_POWER);
            widest = max(widest, magnitude(power) & (power > -BIAS));
        }
    source->is_src_a = is_src_a;
    source->tame = 1;
    for (int lane = 0; lane < LANES; lane++)
        source->tame &= widest[lane] <= TAME_POWER;
}

/* Results are worked on a band of rows at a time: enough independent sums to keep the CPU busy. */
typedef Ints Band[BAND][VECTORS];
#define EACH_IN_BAND UNROLL for (int r = 0; r < BAND; r++) UNROLL for (int v = 0; v < VECTORS; v++)

/* The largest power among the eight products from `first` on. It is the same in every phase. */
INLINE void find_largest(Band largest, const Source *a, const Source *b, int row, int first) {
    Band top;
    EACH_IN_BAND top[r][v] = ZERO + 2 * NO_POWER;
    NO_UNROLL for (int k = first; k < first + GROUP; k++)
        EACH_IN_BAND top[r][v] = max(top[r][v], a->powers[k][v] + ELEMENT(b->powers, row + r, k));
    EACH_IN_BAND largest[r][v] = top[r][v];
}

/* A float that starts at 1.5 * 2^(23 + largest) has 2^largest as its last place. So the host's own
 * addition rounds each product as the matrix unit does, and the low bits count the sum. */
INLINE void sum_tame(Band terms, Band largest, const Source *a, const Source *b, int row, int first,
                     int phase) {
    const int a_low = a->is_src_a ? phase & 1 : phase >> 1;
    const int b_low = a->is_src_a ? phase >> 1 : phase & 1;
    Floats sums[BAND][VECTORS];
    EACH_IN_BAND sums[r][v] = (Floats)(((Words)largest[r][v] << 23) + 0x4B400000);
    UNROLL for (int k = 0; k < GROUP; k++)
        EACH_IN_BAND sums[r][v] += a->slices[a_low][first + k][v] *
                                   ELEMENT(b->slices[b_low], row + r, first + k);
    EACH_IN_BAND terms[r][v] = shift_left((Ints)sums[r][v], 14);
}

/* The same in integers, for any exponents. */
static void sum_wild(Band terms, Band largest, const Source *a, const Source *b, int row, int first,
                     int phase) {
    Band sums = {0};
    NO_UNROLL for (int k = first; k < first + GROUP; k++)
        EACH_IN_BAND {
            Ints x = a->words[k][v], y = ZERO + ELEMENT(b->words, row + r, k);
            Ints power = a->powers[k][v] + ELEMENT(b->powers, row + r, k);
            Ints twice = slice_a(a->is_src_a ? x : y, phase & 1) *
                         slice_b(a->is_src_a ? y : x, phase & 2) << 1;
            sums[r][v] += with_sign(round_up(twice, largest[r][v] - power), x ^ y);
        }
    EACH_IN_BAND terms[r][v] =
        shift_left(sums[r][v], 14) & (largest[r][v] + BIAS - PHASE_OFFSETS[phase] > 0);
}

/* A term whose exponent is not positive has the value 0 here, and DST's exponent outweighs it. */
INLINE void add_terms(Band dst, Band terms[2], Band largest[2], int phase, int bf16) {
    const int offset = BIAS - PHASE_OFFSETS[phase];
    Sum sums[BAND][VECTORS];
    EACH_IN_BAND sums[r][v] =
        align_and_add(terms[0][r][v], largest[0][r][v] + offset, terms[1][r][v],
                      largest[1][r][v] + offset, dst[r][v], bf16);
    EACH_IN_BAND dst[r][v] = normalise(sums[r][v], bf16);
}

static void tile_product(Tile dst, const Source *a, const Source *b, int rows, int phases,
                         int bf16) {
    for (int row = 0; row < rows; row += BAND) {
        Band largest[GROUPS], terms[GROUPS];
        NO_UNROLL for (int i = 0; i < GROUPS; i++) find_largest(largest[i], a, b, row, i * GROUP);
        for (int phase = 0; phase < phases; phase++) {
            NO_UNROLL for (int i = 0; i < GROUPS; i++) {
                if (a->tame && b->tame)
                    sum_tame(terms[i], largest[i], a, b, row, i * GROUP, phase);
                else
                    sum_wild(terms[i], largest[i], a, b, row, i * GROUP, phase);
            }
            NO_UNROLL for (int i = 0; i < GROUPS; i += 2) {
                if (bf16)
                    add_terms(dst + row, terms + i, largest + i, phase, 1);
                else
                    add_terms(dst + row, terms + i, largest + i, phase, 0);
            }
        }
    }
}

typedef struct {
    int64_t rows, inner, columns, phases, bf16;
    int64_t transposed; /* the left factor is SrcA, as in the transpose of a product */
} Shape;

/* How much of a tile lies before the edge, which is `left` elements from its start. */
INLINE int extent(int64_t left) { return left < TILE ? (int)left : TILE; }

/* One block of the result, whose first element is (top, start). */
static void run_block(Workspace *work, const Shape *shape, const uint32_t *left,
                      const uint32_t *right, uint32_t *dst, int64_t top, int64_t start) {
    const int64_t inner = shape->inner, pitch = shape->columns;
    int heights[BLOCK_TILES], widths[BLOCK_TILES], down = 0, across = 0;
    for (; down < BLOCK_TILES && top + down * TILE < shape->rows; down++)
        heights[down] = extent(shape->rows - top - down * TILE);
    for (; across < BLOCK_TILES && start + across * TILE < pitch; across++)
        widths[across] = extent(pitch - start - across * TILE);
    dst += top * pitch + start;

    for (int m = 0; m < down; m++)
        for (int n = 0; n < across; n++)
            load(work->dst[m][n], dst + (m * pitch + n) * TILE, pitch, heights[m], widths[n]);
    for (int64_t k = 0; k < inner; k += TILE) {
        for (int n = 0; n < across; n++) {
            const uint32_t *from = right + k * pitch + start + n * TILE;
            load(work->src_a[n].words, from, pitch, extent(inner - k), widths[n]);
            prepare(&work->src_a[n], !shape->transposed);
        }
        for (int m = 0; m < down; m++) {
            const uint32_t *from = left + (top + m * TILE) * inner + k;
            load(work->src_b.words, from, inner, heights[m], extent(inner - k));
            prepare(&work->src_b, (int)shape->transposed);
            for (int n = 0; n < across; n++)
                tile_product(work->dst[m][n], &work->src_a[n], &work->src_b, heights[m],
                             (int)shape->phases, (int)shape->bf16);
        }
    }
    for (int m = 0; m < down; m++)
        for (int n = 0; n < across; n++)
            for (int row = 0; row < heights[m]; row++)
                memcpy(dst + (m * TILE + row) * pitch + n * TILE, work->dst[m][n][row],
                       4 * (size_t)widths[n]);
}

int64_t tilewire_block_size(void) { return BLOCK; }

/* dst[i] += left[pairs[i][0]] @ right[pairs[i][1]], on row-major matrices. The blocks of all the
 * results are numbered in order, and this call does first..end-1. Returns 0 if out of memory. */
int64_t tilewire_matmul(const uint32_t *left, const uint32_t *right, uint32_t *dst,
                        const int64_t (*pairs)[2], const Shape *shape, int64_t first, int64_t end) {
    Workspace *work = aligned_alloc(sizeof(Ints), sizeof(Workspace));
    if (!work)
        return 0;
    int64_t down = (shape->rows + BLOCK - 1) / BLOCK, across = (shape->columns + BLOCK - 1) / BLOCK;
    for (int64_t block = first; block < end; block++) {
        int64_t i = block / (down * across);
        run_block(work, shape, left + pairs[i][0] * shape->rows * shape->inner,
                  right + pairs[i][1] * shape->inner * shape->columns,
                  dst + i * shape->rows * shape->columns, block / across % down * BLOCK,
                  block % across * BLOCK);
    }
    free(work);
    return 1;
}
