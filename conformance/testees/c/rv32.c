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

/* And these four for 64-bit division, which RV32 has no instruction for. */
uint64_t __udivdi3(uint64_t dividend, uint64_t divisor)
{
    uint64_t quotient = 0;
    for (int bit = 63; bit >= 0; bit--) {
        if (dividend >> bit >= divisor) {
            dividend -= divisor << bit;
            quotient |= (uint64_t)1 << bit;
        }
    }
    return quotient;
}

uint64_t __umoddi3(uint64_t dividend, uint64_t divisor)
{
    return dividend - __udivdi3(dividend, divisor) * divisor;
}

static uint64_t negated_if(bool negative, uint64_t value)
{
    return negative ? 0u - value : value;
}

static uint64_t magnitude(int64_t value)
{
    return negated_if(value < 0, (uint64_t)value);
}

int64_t __divdi3(int64_t dividend, int64_t divisor)
{
    const uint64_t quotient = __udivdi3(magnitude(dividend), magnitude(divisor));
    return (int64_t)negated_if((dividend < 0) != (divisor < 0), quotient);
}

int64_t __moddi3(int64_t dividend, int64_t divisor)
{
    return (int64_t)negated_if(dividend < 0, __umoddi3(magnitude(dividend), magnitude(divisor)));
}

void _start(void)
{
    testee_serve();
    call(CALL_EXIT, 0, 0, 0);
}
