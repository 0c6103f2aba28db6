/* A host in plain C for one gated-delta layer: a convolution on one core, then the delta rule on
 * another, 32 positions at a time. docs/foundry/hosts.md shows how to build and run it.
 *
 * usage: gated_delta_host [POSITIONS [K_HEADS V_HEADS HEAD_SIZE]]
 *
 * Only `main`, `start` and `allocate` know that the card is a model. The rest uses callbacks. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tilewire_client.h"
#include "tilewire_descriptor.h"
#include "tilewire_gdnc.h"

enum { ROWS = 32, TILE_FLOATS = ROWS * ROWS, TILE_BYTES = 4 * TILE_FLOATS, TAPS = 4 };
enum { CONSTANT_TILES = 4, RUN_P = 0, RUN_PS, RUN_B, RUN_F, RUN_G };

/* The queue region of a core's L1. */
enum { CONTROL = 0x170000, STATUS = CONTROL + 0x40, RING = CONTROL + 0x100 };
enum { SLOTS = CONTROL + 0x9000, CAPACITY = 8, SPIN_LIMIT = 400000000 };
enum { MAGIC, CAPACITY_WORD, HEAD, TAIL, STOP_REQUEST, COUNT, TOKEN, STATE, LAST_OPCODE, ERROR };
enum { QUEUE_MAGIC = 0x46545131, POISON = 0x7B1B1B1B, STATE_EXIT = 0x51010005 };

typedef struct { uint16_t x, y; uint32_t address; } place;
typedef struct { uint16_t x, y; uint32_t head, seen; } queue;
typedef struct { uint32_t chunks, k_heads, v_heads, size, columns; } shape;

static struct {
    int (*read)(void *, uint16_t, uint16_t, uint64_t, void *, size_t);
    int (*write)(void *, uint16_t, uint16_t, uint64_t, const void *, size_t);
    void *context;
} card;
static tilewire_client client;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "gated_delta_host: %s %s\n", what, client.error);
        exit(1);
    }
}

static void put(place at, size_t offset, const void *data, size_t size_bytes)
{
    require(!card.write(card.context, at.x, at.y, at.address + offset, data, size_bytes),
            "a write failed:");
}

static void get(place at, size_t offset, void *data, size_t size_bytes)
{
    require(!card.read(card.context, at.x, at.y, at.address + offset, data, size_bytes),
            "a read failed:");
}

static float *zeros(size_t count)
{
    float *values = calloc(count, sizeof *values);
    require(values != NULL, "out of memory");
    return values;
}

/* Take the next bytes of a DRAM bank. */
static place allocate(place *bank, size_t size_bytes, const char *format, const char *name)
{
    const place at = *bank;
    bank->address += (uint32_t)(size_bytes + TILE_BYTES - 1) / TILE_BYTES * TILE_BYTES;
    require(!tilewire_declare(&client, at.x, at.y, at.address, size_bytes, format, name),
            "a declaration failed:");
    return at;
}

/* Allocate tiles, fill them, and free `tiles`. */
static place upload(place *bank, float *tiles, size_t count, const char *name)
{
    const place at = allocate(bank, count * TILE_BYTES, "fp32", name);
    put(at, 0, tiles, count * TILE_BYTES);
    free(tiles);
    return at;
}

/* An element of a tile, which is stored as four faces of 16 x 16. */
static float *element(float *tiles, size_t tile, int row, int column)
{
    const int face = 2 * (row / 16) + column / 16;
    return tiles + tile * TILE_FLOATS + 256 * face + 16 * (row % 16) + column % 16;
}

static float uniform(float low, float high)
{
    static uint32_t state = 1;
    state = 1664525u * state + 1013904223u;
    return low + (high - low) * (float)(state >> 8) / 16777216.0f;
}

/* The queue. */

static place in_l1(const queue *q, uint32_t address)
{
    return (place){q->x, q->y, address};
}

static uint32_t token_of(uint32_t index)
{
    const uint32_t nonce = 0x1234, token = nonce ^ (index + 1) * 0x9E3779B9u;
    return token == 0 || token == POISON ? nonce ^ 0xA5A5A5A5u : token;
}

static queue start(uint16_t x, uint16_t y, const char *program)
{
    const queue q = {x, y, 0, 0};
    const uint32_t control[16] = {
        [MAGIC] = QUEUE_MAGIC, [CAPACITY_WORD] = CAPACITY, [TOKEN] = POISON, [STATE] = POISON};
    const uint32_t arguments[TILEWIRE_LAUNCH_WORDS] = {CONTROL,    CAPACITY - 1, RING,
                                                       SPIN_LIMIT, STATUS,       SPIN_LIMIT};
    put(in_l1(&q, CONTROL), 0, control, sizeof control);
    require(!tilewire_launch(&client, x, y, program, arguments), "a launch failed:");
    return q;
}

/* Poll until `count` descriptors have completed. */
static void wait_for(queue *q, uint32_t count)
{
    while (q->seen < count) {
        uint32_t control[16];
        get(in_l1(q, CONTROL), 0, control, sizeof control);
        q->seen = control[COUNT];
        require(q->seen >= count || control[STATE] != STATE_EXIT, "the kernel has exited");
        require(!q->seen || control[TOKEN] == token_of(q->seen - 1), "a token is wrong");
    }
}

/* Write the block, then the descriptor, and only then the head. */
static void publish(queue *q, uint32_t opcode, const uint32_t *block)
{
    const uint32_t index = q->head++, entry = index % CAPACITY;
    const uint32_t slot = SLOTS + TW_GDNC_SIZE_BYTES * entry;
    const tw_descriptor descriptor = {.opcode = opcode, .token = token_of(index), .a0 = slot};
    uint32_t words[TW_DESCRIPTOR_WORDS];
    require(tw_descriptor_encode(&descriptor, words), "a descriptor breaks a rule");
    if (index >= CAPACITY)
        wait_for(q, index - CAPACITY + 1); /* the last user of this entry and this slot */
    if (block)
        put(in_l1(q, slot), 0, block, TW_GDNC_SIZE_BYTES);
    put(in_l1(q, RING), sizeof words * entry, words, sizeof words);
    put(in_l1(q, CONTROL), 4 * HEAD, &q->head, sizeof q->head);
}

/* The operands that a host must build. */

/* A plane for each tap with its weights in every row, and then two band tiles for each tap. */
static place upload_weights(place *bank, const shape *s)
{
    const size_t bands = TAPS * s->columns, count = bands + 2 * TAPS;
    const float limit = 2 / sqrtf((float)s->size); /* which keeps each key shorter than 1 */
    float *tiles = zeros(count * TILE_FLOATS);
    for (size_t tile = 0; tile < bands; tile++)
        for (int column = 0; column < ROWS; column++) {
            const float weight = uniform(-limit, limit);
            for (int row = 0; row < ROWS; row++)
                *element(tiles, tile, row, column) = weight;
        }
    for (int tap = 0; tap < TAPS; tap++)
        for (int row = 0, delay = TAPS - 1 - tap; row < ROWS; row++) {
            if (row >= delay)
                *element(tiles, bands + 2 * tap, row, row - delay) = 1;
            else
                *element(tiles, bands + 2 * tap + 1, row, row + tap) = 1;
        }
    return upload(bank, tiles, count, "weights");
}

/* I, 2I, the mask below the diagonal and the scale, and then a decay tile for each head. */
static place upload_constants(place *bank, const shape *s, const float *decays)
{
    float *tiles = zeros((CONSTANT_TILES + s->v_heads) * TILE_FLOATS);
    for (int row = 0; row < ROWS; row++) {
        *element(tiles, 0, row, row) = 1;
        *element(tiles, 1, row, row) = 2;
        for (int column = 0; column < row; column++)
            *element(tiles, 2, row, column) = 1;
        *element(tiles, 3, row, 0) = 1 / sqrtf((float)s->size);
        for (uint32_t head = 0; head < s->v_heads; head++) {
            float product = 1;
            for (int column = row; column >= 0; column--) {
                *element(tiles, tw_gdnc_decay_tile(head), row, column) = product;
                product *= decays[head * ROWS + column];
            }
        }
    }
    return upload(bank, tiles, CONSTANT_TILES + s->v_heads, "constants");
}

/* For each head, the running products of its decays from either end, and its betas. */
static place upload_gates(place *bank, const shape *s, const float *decays)
{
    const size_t count = tw_gdnc_gate_offset(s->v_heads, 0);
    const place at = allocate(bank, 4 * count, "bytes", "gates");
    float *runs = zeros(count);
    for (uint32_t head = 0; head < s->v_heads; head++, decays += ROWS) {
        float from_start = 1, to_end = 1;
        for (int row = 0, back = ROWS - 1; row < ROWS; row++, back--) {
            from_start *= decays[row];
            runs[tw_gdnc_gate_offset(head, RUN_P) + row] = from_start;
            runs[tw_gdnc_gate_offset(head, RUN_PS) + row] = 1 / sqrtf((float)s->size) * from_start;
            runs[tw_gdnc_gate_offset(head, RUN_B) + row] = uniform(0.1f, 0.9f);
            runs[tw_gdnc_gate_offset(head, RUN_F) + back] = to_end;
            to_end *= decays[back];
        }
        for (int row = 0; row < ROWS; row++)
            runs[tw_gdnc_gate_offset(head, RUN_G) + row] = from_start;
    }
    put(at, 0, runs, 4 * count);
    free(runs);
    return at;
}

/* The layer. A block has one pair of coordinates for its input and its output. */

static void send_conv(queue *q, const shape *s, place x, place qkv, place weights, place window)
{
    tw_gdnc_conv block = {
        .phase = TW_GDNC_PHASE_CONV, .chunk_rows = ROWS, .conv_taps = TAPS, .conv_depth = 1,
        .state_tiles = s->size / ROWS, .conv_tile_cols = s->columns, .tile_bytes = TILE_BYTES,
        .activation_x = x.x, .activation_y = x.y,
        .input_address = x.address, .output_address = qkv.address,
        .constant_x = weights.x, .constant_y = weights.y, .constant_address = weights.address,
        .state_x = window.x, .state_y = window.y, .state_address = window.address,
        .serialize = 1};
    uint32_t words[TW_GDNC_WORDS];
    block.tile_count = tw_gdnc_conv_out_tiles(&block);
    require(tw_gdnc_conv_encode(&block, words), "a CONV block breaks a rule");
    publish(q, TW_GDNC_OPCODE, words);
}

static void send_delta(queue *q, const shape *s, place qkv, place y, place constants, place gates,
                       place state)
{
    tw_gdnc_delta block = {
        .phase = TW_GDNC_PHASE_DELTA, .chunk_rows = ROWS, .conv_taps = TAPS,
        .state_tiles = s->size / ROWS, .v_heads = s->v_heads, .k_heads = s->k_heads,
        .tile_bytes = TILE_BYTES, .activation_x = qkv.x, .activation_y = qkv.y,
        .input_address = qkv.address, .output_address = y.address,
        .constant_x = constants.x, .constant_y = constants.y,
        .constant_address = constants.address, .gate_address = gates.address,
        .state_x = state.x, .state_y = state.y, .state_address = state.address, .serialize = 1};
    uint32_t words[TW_GDNC_WORDS];
    block.tile_count = tw_gdnc_delta_out_tiles(&block);
    require(tw_gdnc_delta_encode(&block, words), "a DELTA block breaks a rule");
    publish(q, TW_GDNC_OPCODE, words);
}

static place strip(place sequence, uint32_t chunk, size_t tiles)
{
    sequence.address += (uint32_t)(chunk * tiles * TILE_BYTES);
    return sequence;
}

/* Run the layer on made-up inputs, and give the root mean square of its output. */
static double run_layer(const shape *s, queue *conv, queue *delta)
{
    place activations = {17, 12, 0x100000}, tables = {17, 15, 0x100000}, states = {18, 18, 0x100000};
    const size_t y_tiles = s->v_heads * s->size / ROWS, state_tiles = y_tiles * s->size / ROWS;
    const size_t x_tiles = (size_t)s->chunks * s->columns, window_tiles = (TAPS - 1) * s->columns;
    const size_t y_floats = s->chunks * y_tiles * TILE_FLOATS, gate_count = s->v_heads * ROWS;
    float *values = zeros(x_tiles * TILE_FLOATS), *decays = zeros(s->chunks * gate_count);
    for (size_t i = 0; i < x_tiles * TILE_FLOATS; i++)
        values[i] = uniform(-1, 1);
    for (size_t i = 0; i < s->chunks * gate_count; i++)
        decays[i] = uniform(0.9f, 0.999f);

    const place x = upload(&activations, values, x_tiles, "x");
    const place qkv = allocate(&activations, x_tiles * TILE_BYTES, "fp32", "qkv");
    const place y = allocate(&activations, 4 * y_floats, "fp32", "y");
    const place weights = upload_weights(&tables, s);
    const place window = upload(&states, zeros(window_tiles * TILE_FLOATS), window_tiles, "window");
    const place state = upload(&states, zeros(state_tiles * TILE_FLOATS), state_tiles, "state");

    for (uint32_t chunk = 0; chunk < s->chunks; chunk++)
        send_conv(conv, s, strip(x, chunk, s->columns), strip(qkv, chunk, s->columns), weights,
                  window);
    for (uint32_t chunk = 0; chunk < s->chunks; chunk++) {
        const place constants = upload_constants(&tables, s, decays + chunk * gate_count);
        const place gates = upload_gates(&tables, s, decays + chunk * gate_count);
        wait_for(conv, chunk + 1);
        send_delta(delta, s, strip(qkv, chunk, s->columns), strip(y, chunk, y_tiles), constants,
                   gates, state);
    }
    wait_for(delta, s->chunks);

    double squares = 0;
    values = zeros(y_floats);
    get(y, 0, values, 4 * y_floats);
    for (size_t i = 0; i < y_floats; i++)
        squares += (double)values[i] * values[i];
    free(values);
    free(decays);
    return sqrt(squares / (double)y_floats);
}

int main(int argc, char **argv)
{
    long given[] = {320, 2, 4, 64};
    for (int i = 1; i < argc && i <= 4; i++)
        given[i - 1] = strtol(argv[i], NULL, 10);
    require((argc <= 2 || argc == 5) && given[0] > 0 && given[0] <= 16384 && given[0] % ROWS == 0
                && given[1] > 0 && given[1] <= given[2] && given[2] <= 64 && given[3] > 0
                && given[3] <= 224 && given[3] % ROWS == 0,
            "takes [POSITIONS [K_HEADS V_HEADS HEAD_SIZE]], the first and last multiples of 32");
    shape s = {(uint32_t)given[0] / ROWS, (uint32_t)given[1], (uint32_t)given[2],
               (uint32_t)given[3], 0};
    s.columns = (2 * s.k_heads + s.v_heads) * s.size / ROWS;

    require(!tilewire_open(&client), "cannot reach the device:");
    card.read = tilewire_read;
    card.write = tilewire_write;
    card.context = &client;

    char program[64];
    snprintf(program, sizeof program, "gdnc:conv_taps=%d,state_tiles=%u", TAPS, s.size / ROWS);
    queue conv = start(1, 2, program), delta = start(2, 2, program);
    printf("%ld positions, root mean square of y: %.6g\n", given[0], run_layer(&s, &conv, &delta));
    publish(&conv, TW_DESCRIPTOR_OPCODE_STOP, NULL);
    publish(&delta, TW_DESCRIPTOR_OPCODE_STOP, NULL);
    wait_for(&conv, conv.head);
    wait_for(&delta, delta.head);
    return 0;
}
