#ifndef BLIT_H
#define BLIT_H
#include <stdint.h>
#ifdef __cplusplus
#define BLIT_INLINE inline
#else
#define BLIT_INLINE static inline
#endif

enum { kBlitSource = 0 };
enum { kBlitTarget = 1 };
enum { kBlitSize = 2 };
enum { kBlitUrgent = (int)0x80000101 };
#define BLIT_ROW_SHIFT 16
#if BLIT_WIDE
#define BLIT_LANES 4
#else
#define BLIT_LANES 2
#endif

BLIT_INLINE uint32_t blit_rows(uint32_t word) { return word >> BLIT_ROW_SHIFT; }
BLIT_INLINE uint32_t blit_size(uint32_t columns, uint32_t rows)
{
    return (columns & 0xFFFFu) |
           (rows & 0xFFFFu) << BLIT_ROW_SHIFT;
}
BLIT_INLINE uint32_t blit_cells(uint32_t *words)
{
    return blit_rows(words[kBlitSize]) * (uint16_t)words[kBlitSize];
}
BLIT_INLINE uint32_t blit_per_lane(uint32_t total, uint32_t lanes) { return total / lanes; }
/* end */
#endif
