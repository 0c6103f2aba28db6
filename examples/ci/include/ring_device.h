#ifndef RING_DEVICE_H
#define RING_DEVICE_H
#include <stdint.h>

enum { kRingOpNop = 1, kRingOpCopy = 2, kRingOpSelfTest = 0x7F };

struct ring_control {
    uint32_t write_index[RING_CORES];
    uint32_t status;
};

static inline uint32_t ring_opcode(uint32_t word) { return word & 0x7Fu; }
#endif
