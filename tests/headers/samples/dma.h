#ifndef DMA_H
#define DMA_H
#include <stdint.h>

#define DMA_NAME "dma"
#define DMA_LANE_SHIFT 16
#define DMA_SLOT(lane) ((lane) * 64u + 8u)
#ifdef DMA_TRACE
#define DMA_TRACE_WORD 7
#endif

enum { kDmaFrom = 4, kDmaTo = 5 };
static const int DMA_LIMIT = 9;
typedef uint32_t dma_word;

struct dma_job {
    uint8_t op;
    uint32_t address;
    uint32_t urgent : 1, lane : 7;
};

static inline uint32_t dma_lane(uint32_t word) { return (word >> DMA_LANE_SHIFT) & 0xFFu; }
#endif
