/* The testee's platform on an ordinary operating system. */

#include <stdio.h>

#include "testee.h"

size_t testee_read(char *buffer, size_t size)
{
    size_t count = 0;
    int byte = 0;
    /* Stop at the line's end: the next request is only sent once this one is answered. */
    while (count < size && byte != '\n' && (byte = getchar()) != EOF)
        buffer[count++] = (char)byte;
    return count;
}

void testee_write(const char *text, size_t size)
{
    fwrite(text, 1, size, stdout);
    fflush(stdout);
}

int main(void)
{
    testee_serve();
    return 0;
}
