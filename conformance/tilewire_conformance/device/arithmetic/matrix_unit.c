/* Blackhole's matrix unit on fp32 words. matrix_unit.py is the reference and explains the
 * arithmetic; this file gives the same bits. Its inner loops have no branches, so that a compiler
 * can vectorise them. It relies on two's complement and on an arithmetic right shift.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define SIGN 0x80000000u

enum {
    TILE = 32,
    GROUP = 8,
    GROUPS = TILE / GROUP,
    BLOCK_TILES = 4, /* a job covers this many tiles of the result each way */
    BLOCK = BLOCK_TILES * TILE,
    BIAS = 127,
    NO_POWER = -512, /* stands for the power of a zero, and loses every maximum */
    TAME_POWER = 48, /* up to here, a group's products and their sum fit in a float */
};

static const int PHASE_OFFSETS[4] = {0, 5, 7, 12};

INLINE int32_t max(int32_t a, int32_t b) { return a > b ? a : b; }
INLINE int32_t min(int32_t a, int32_t b) { return a < b ? a : b; }
INLINE int32_t shift_left(int32_t x, int bits) { return (int32_t)((uint32_t)x << bits); }
INLINE uint32_t word_of(float x) { uint32_t word; memcpy(&word, &x, 4); return word; }
INLINE float float_of(uint32_t word) { float x; memcpy(&x, &word, 4); return x; }

INLINE int32_t exponent_of(uint32_t word) { return (word >> 23) & 0xFF; }
INLINE int32_t significand_of(uint32_t word) {
    return exponent_of(word) ? (word & 0x7FFFFF) | 0x800000 : 0;
}
INLINE int32_t with_sign(int32_t x, uint32_t word) {
    int32_t negative = (int32_t)word >> 31;
    return (x ^ negative) - negative;
}
INLINE int32_t slice_a(uint32_t word, int low) {
    return low ? (significand_of(word) >> 14) & 31 : significand_of(word) >> 19;
}
INLINE int32_t slice_b(uint32_t word, int low) {
    return low ? (significand_of(word) >> 10) & 0x78 : significand_of(word) >> 17;
}

/* x / 2^bits with ties toward +inf, given 2x. */
INLINE int32_t round_up(int32_t twice, int32_t bits) { return ((twice >> min(bits, 31)) + 1) >> 1; }

/* One step of the accumulator. A term's value comes shifted left by 14. */
INLINE uint32_t add_to_dst(int32_t t1, int32_t g1, int32_t t2, int32_t g2, uint32_t dst, int bf16) {
    int32_t held = exponent_of(dst), top = max(max(g1, g2), held);
    int32_t one = round_up(t1, top - g1), two = round_up(t2, top - g2);
    int32_t old = round_up(2 * significand_of(dst), top - held);
    if (bf16) {
        one = (one + 0x1000) & ~0x1FFF;
        two = (two + 0x1000) & ~0x1FFF;
        old = (old + 0x1000) & ~0x1FFF;
    }
    int32_t total = one + two + with_sign(old, dst), size = abs(total);
    /* Conversion to float normalises. It would round ties to even, so a sticky bit breaks them. */
    int32_t bits = (int32_t)word_of((float)(2 * size + (size > 0xFFFFFF)));
    if (bf16) /* the summands were rounded to 2^13, so that conversion was exact */
        bits = (bits + 0x8000) & ~0xFFFF;
    int32_t exponent = (bits >> 23) + top - 151;
    uint32_t word = (uint32_t)bits + ((uint32_t)(top - 151) << 23);
    word = (exponent >= 255 ? 0x7F800000 : word) | ((uint32_t)total & SIGN);
    return min(size, exponent) > 0 ? word : 0;
}

void tilewire_multiply(const uint32_t *restrict a, const uint32_t *restrict b,
                       uint32_t *restrict dst, int64_t count, int64_t phases, int64_t bf16) {
    for (int phase = 0; phase < phases; phase++) {
        int offset = BIAS + PHASE_OFFSETS[phase];
        for (int64_t i = 0; i < count; i++) {
            int32_t ea = exponent_of(a[i]), eb = exponent_of(b[i]), g = ea + eb - offset;
            int32_t kept = -(min(min(ea, eb), g) > 0);
            int32_t t = slice_a(a[i], phase & 1) * slice_b(b[i], phase & 2) << 14;
            dst[i] = add_to_dst(with_sign(t, a[i] ^ b[i]) & kept, g & kept, 0, 0, dst[i], bf16 != 0);
        }
    }
}

void tilewire_add(const uint32_t *restrict a, const uint32_t *restrict b, uint32_t *restrict dst,
                  int64_t count, int64_t bf16) {
    for (int64_t i = 0; i < count; i++) {
        int32_t ea = exponent_of(a[i]), eb = exponent_of(b[i]), g = max(ea, eb);
        int32_t t = with_sign(round_up(2 * (significand_of(a[i]) >> 13), g - ea), a[i]) +
                    with_sign(round_up(2 * (significand_of(b[i]) >> 13), g - eb), b[i]);
        dst[i] = add_to_dst(shift_left(t, 14), g, 0, 0, dst[i], bf16 != 0);
    }
}

typedef uint32_t Words[TILE][TILE];
typedef int32_t Ints[TILE][TILE];

/* A source register, prepared once for all the products that it takes part in. */
typedef struct __attribute__((aligned(64))) {
    Words words;
    float slices[2][TILE][TILE]; /* high and low, times 2^power */
    int16_t powers[TILE][TILE];  /* the exponent without its bias */
    int tame;                    /* no power lies beyond TAME_POWER */
} Source;

typedef struct {
    Words dst[BLOCK_TILES][BLOCK_TILES];
    Ints largest[GROUPS], sums[2];
    Source src_a[BLOCK_TILES], src_b;
} Workspace;

static void load(Words tile, const uint32_t *from, int64_t pitch, int rows, int columns) {
    if (rows < TILE || columns < TILE)
        memset(tile, 0, sizeof(Words));
    for (int row = 0; row < rows; row++) {
        if (columns == TILE)
            memcpy(tile[row], from + row * pitch, 4 * TILE);
        else
            memcpy(tile[row], from + row * pitch, 4 * (size_t)columns);
    }
}

INLINE void prepare(Source *restrict source, int is_src_a) {
    /* SrcB is enlarged by too little to change a rounding, unless that rounding is a tie. */
    const float nudge = is_src_a ? 1.0f : 1.0f + 0x1p-14f;
    int32_t widest = 0;
    for (int row = 0; row < TILE; row++)
        for (int column = 0; column < TILE; column++) {
            uint32_t word = source->words[row][column];
            int32_t nonzero = -(exponent_of(word) > 0), power = exponent_of(word) - BIAS;
            float scale = float_of(word & 0xFF800000) * nudge;
            for (int low = 0; low < 2; low++)
                source->slices[low][row][column] =
                    scale * (float)(is_src_a ? slice_a(word, low) : slice_b(word, low));
            source->powers[row][column] = (int16_t)((power & nonzero) | (NO_POWER & ~nonzero));
            widest = max(widest, abs(power) & nonzero);
        }
    source->tame = widest <= TAME_POWER;
}

/* The largest power among each group's products. It is the same in every phase. */
static void find_largest(Ints *restrict largest, const Source *restrict a, const Source *restrict b,
                         int rows) {
    for (int group = 0; group < GROUPS; group++)
        for (int row = 0; row < rows; row++)
            _Pragma("GCC unroll 1") for (int column = 0; column < TILE; column++) {
                int16_t top = 2 * NO_POWER;
                _Pragma("GCC unroll 8") for (int i = 0; i < GROUP; i++) {
                    int k = group * GROUP + i;
                    int16_t power = (int16_t)(b->powers[row][k] + a->powers[k][column]);
                    top = power > top ? power : top;
                }
                largest[group][row][column] = top;
            }
}

/* A float that starts at 1.5 * 2^(23 + largest) has 2^largest as its last place. So the host's own
 * addition rounds each product as the matrix unit does, and the low bits count the sum. */
static void sum_tame(Ints sums, Ints largest, const Source *restrict a, const Source *restrict b,
                     int rows, int group, int phase) {
    const float(*restrict right)[TILE] = a->slices[phase & 1] + group * GROUP;
    for (int row = 0; row < rows; row++) {
        const float *restrict left = b->slices[phase >> 1][row] + group * GROUP;
        _Pragma("GCC ivdep") for (int column = 0; column < TILE; column++) {
            float sum = float_of(((uint32_t)largest[row][column] << 23) + word_of(0x1.8p23f));
            _Pragma("GCC unroll 8") for (int k = 0; k < GROUP; k++)
                sum += left[k] * right[k][column];
            sums[row][column] = (int32_t)(word_of(sum) << 14);
        }
    }
}

/* The same in integers, for any exponents. */
static void sum_wild(Ints sums, Ints largest, const Source *restrict a, const Source *restrict b,
                     int rows, int group, int phase) {
    int32_t offset = BIAS - PHASE_OFFSETS[phase];
    for (int row = 0; row < rows; row++) {
        int32_t sum[TILE] = {0};
        for (int k = group * GROUP; k < (group + 1) * GROUP; k++) {
            uint32_t left = b->words[row][k];
            int32_t twice = 2 * slice_b(left, phase & 2);
            for (int column = 0; column < TILE; column++) {
                uint32_t right = a->words[k][column];
                int32_t gap = largest[row][column] - b->powers[row][k] - a->powers[k][column];
                int32_t size = round_up(twice * slice_a(right, phase & 1), gap);
                sum[column] += with_sign(size, left ^ right);
            }
        }
        for (int column = 0; column < TILE; column++)
            sums[row][column] = largest[row][column] + offset > 0 ? shift_left(sum[column], 14) : 0;
    }
}

/* A term whose exponent is not positive has the value 0 here, and DST's exponent outweighs it. */
INLINE void add_sums(Words dst, Ints *restrict sums, Ints *restrict largest, int rows, int offset,
                     int bf16) {
    for (int row = 0; row < rows; row++)
        _Pragma("GCC ivdep") for (int column = 0; column < TILE; column++)
            dst[row][column] =
                add_to_dst(sums[0][row][column], largest[0][row][column] + offset,
                           sums[1][row][column], largest[1][row][column] + offset,
                           dst[row][column], bf16);
}

static void tile_product(Workspace *work, Words dst, const Source *a, int rows, int phases,
                         int bf16) {
    const Source *b = &work->src_b;
    find_largest(work->largest, a, b, rows);
    for (int phase = 0; phase < phases; phase++)
        for (int first = 0; first < GROUPS; first += 2) {
            for (int i = 0; i < 2; i++)
                (a->tame && b->tame ? sum_tame : sum_wild)(work->sums[i], work->largest[first + i],
                                                           a, b, rows, first + i, phase);
            int offset = BIAS - PHASE_OFFSETS[phase];
            if (bf16)
                add_sums(dst, work->sums, work->largest + first, rows, offset, 1);
            else
                add_sums(dst, work->sums, work->largest + first, rows, offset, 0);
        }
}

typedef struct {
    int64_t rows, inner, columns, phases, bf16;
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
            prepare(&work->src_a[n], 1);
        }
        for (int m = 0; m < down; m++) {
            const uint32_t *from = left + (top + m * TILE) * inner + k;
            load(work->src_b.words, from, inner, heights[m], extent(inner - k));
            prepare(&work->src_b, 0);
            for (int n = 0; n < across; n++)
                tile_product(work, work->dst[m][n], &work->src_a[n], heights[m],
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
    Workspace *work = aligned_alloc(64, sizeof(Workspace));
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
