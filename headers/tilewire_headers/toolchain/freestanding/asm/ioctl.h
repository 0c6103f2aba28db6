/* The processors named here number their ioctls in their own way, so _IOR stays undefined. */
#if !defined(__powerpc__) && !defined(__mips__) && !defined(__sparc__)
#include <asm-generic/ioctl.h>
#endif
