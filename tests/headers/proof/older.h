struct pair { unsigned a, b; };
struct swapped { unsigned b, a; };
struct msg { unsigned n; unsigned w[]; };
static inline void fill(struct pair *p, unsigned x) { p->a = x * 2; p->b = 1; }
static inline struct pair make(unsigned x) { struct pair p; p.a = x; p.b = 0; return p; }
static inline void put(struct msg *m, unsigned op) { m->n = 1; if (op) m->w[0] = op << 24; }
static inline unsigned pop(volatile unsigned *f) { unsigned lo = *f, hi = *f; return hi - lo; }
#define HIGH(x) ((unsigned)((x) >> 32))
