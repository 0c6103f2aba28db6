/* The testee's platform on bare RV32IM. The three system calls have Linux's numbers. */

#include "testee.h"

enum { CALL_READ = 63, CALL_WRITE = 64, CALL_EXIT = 93 };

static long call(long number, long first, long second, long third)
{
    register long a0 __asm__("a0") = first;
    register long a1 __asm__("a1") = second;
    register long a2 __asm__("a2") = third;
    register long a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    return a0;
}

size_t testee_read(char *buffer, size_t size)
{
    const long count = call(CALL_READ, 0, (long)buffer, (long)size);
    return count > 0 ? (size_t)count : 0;
}

void testee_write(const char *text, size_t size)
{
    call(CALL_WRITE, 1, (long)text, (long)size);
}

/* Compilers call these two to copy and clear structs, even in freestanding code. */
void *memcpy(void *target, const void *source, size_t size)
{
    volatile char *to = (volatile char *)target;
    const char *from = (const char *)source;
    while (size--)
        *to++ = *from++;
    return target;
}

void *memset(void *target, int value, size_t size)
{
    volatile char *to = (volatile char *)target;
    while (size--)
        *to++ = (char)value;
    return target;
}

void _start(void)
{
    testee_serve();
    call(CALL_EXIT, 0, 0, 0);
}
