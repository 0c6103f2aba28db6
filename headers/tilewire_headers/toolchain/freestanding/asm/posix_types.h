/* These processors use Linux's generic sizes. Older ones each have sizes of their own, so they
 * get no __kernel_ types, and a struct that uses one is reported as unreadable. */
#if defined(__riscv) || defined(__loongarch__)
#include <asm-generic/posix_types.h>
#endif
