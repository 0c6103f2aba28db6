#ifndef RING_HOST_H
#define RING_HOST_H

#define RING_OP_NOP 1
#define RING_OP_COPY 2
#endif
