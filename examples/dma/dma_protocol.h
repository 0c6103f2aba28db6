/* A DMA engine that gathers the rows of a rectangle into one run of bytes. */
#ifndef DMA_PROTOCOL_H
#define DMA_PROTOCOL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    DMA_WORD_SHAPE = 0,
    DMA_WORD_BANK = 1,
    DMA_WORD_SOURCE = 2,
    DMA_WORD_PITCH = 3,
    DMA_WORD_TARGET = 4,
    DMA_WORDS = 5
};

#define DMA_SHAPE_ROW_BYTES_SHIFT 0
#define DMA_SHAPE_ROW_BYTES_MASK 0xFFFFu
#define DMA_SHAPE_ROWS_SHIFT 16 /* 0 means one row */
#define DMA_SHAPE_ROWS_MASK 0xFFu
#define DMA_BANK_X_SHIFT 0
#define DMA_BANK_X_MASK 0xFFFFu
#define DMA_BANK_Y_SHIFT 16
#define DMA_BANK_Y_MASK 0xFFFFu
#define DMA_BURST_BYTES 64u

static inline uint32_t dma_rows(const uint32_t *words) {
    uint32_t rows = words[DMA_WORD_SHAPE] >> DMA_SHAPE_ROWS_SHIFT & DMA_SHAPE_ROWS_MASK;
    return rows ? rows : 1;
}

static inline uint32_t dma_row_offset(const uint32_t *words, uint32_t row) {
    return row * words[DMA_WORD_PITCH];
}

static inline bool dma_is_valid(const uint32_t *words) {
    uint32_t row_bytes = words[DMA_WORD_SHAPE] & DMA_SHAPE_ROW_BYTES_MASK;
    if (row_bytes == 0 || (row_bytes | words[DMA_WORD_PITCH]) % DMA_BURST_BYTES != 0)
        return false;
    return dma_rows(words) == 1 || words[DMA_WORD_PITCH] >= row_bytes;
}

#endif
