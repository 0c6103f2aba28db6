/* One function for each group of constructs that the prover lowers. */
typedef union { uint32_t word; uint8_t bytes[4]; struct { uint32_t low : 4, mid : 12; int32_t top : 16; } f; } view;
struct point { int8_t x; uint16_t y[2]; struct { bool on; } inner; };
enum color { RED, GREEN = 5, BLUE };
static const uint8_t table[] = { 3, 1, 4, 1, 5 };
static const struct point origin = { .y = { [1] = 9 }, .inner.on = true };

static void bump(struct point *p, int by)
{
    p->x += by; (*p).y[by & 1]--;
}

uint32_t unions(uint32_t a, uint32_t b)
{
    view v = { a };
    v.f.mid = b;
    v.bytes[b & 3] ^= 0x81;
    return v.word + v.f.top + (v.f.low - 9 < 0);
}

struct point structs(struct point p, uint8_t n)
{
    struct point q = n & 1 ? p : origin;
    bump(&q, n);
    return q;
}

int tables(uint32_t i, enum color c)
{
    return table[i % sizeof table] + (c - 6 > 0) + offsetof(struct point, y) + sizeof(view);
}

void pointers(uint16_t *out, const uint8_t *in)
{
    for (int i = 0; i < 3; i++) { *out++ = in[0] | in[1] << 8; in += 2; }
}

int falls(int8_t k)
{
    int r = 0;
    switch (k) { case -1: r++;
    default: r += 2; break;
    case 3: case 7: return 9;
    case 2: r = 5; }
    return r;
}

int loops(uint16_t v)
{
    int n = 0;
    do { if (v & 2) continue; if (n == 5) break; n++; } while (v >>= 1);
    return n;
}

uint32_t library(uint32_t a, struct point *p)
{
    uint32_t c[2] = { a }, d[2];
    memset(p, 0, sizeof *p);
    memcpy(d, c, sizeof c);
    return __builtin_bswap32(d[0]) + d[1];
}

int64_t literals(int a)
{
    enum { X = 2, Y };
    return (a < 0x80000000) + 2 * (a < 2147483648) + 4 * (-1 < 1u) + '\377' + 010 + Y + (1 ? -1 : 0u);
}
