/* A two-word block, in other calling conventions than the pinned headers use. */
#ifndef DMA_H
#define DMA_H
#include <stdint.h>

struct dma_shape {
    uint32_t source, length, rows;
};

static inline void dma_read(const uint32_t *words, struct dma_shape *shape)
{
    shape->source = words[0];
    shape->length = words[1] & 0xFFFFu;
    shape->rows = words[1] >> 16;
}

static inline void dma_write(struct dma_shape shape, uint32_t *words)
{
    words[0] = shape.source;
    words[1] = shape.length | shape.rows << 16;
}

static inline int dma_ok(const uint32_t *words)
{
    return (words[1] & 0xFFFFu) <= 4096u;
}

static inline uint32_t dma_row_address(uint32_t row, const struct dma_shape *shape)
{
    return shape->source + row * shape->length;
}

#endif
