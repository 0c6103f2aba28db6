/* The types of <inttypes.h>, for a target with no C library here. */
#include <stdint.h>
