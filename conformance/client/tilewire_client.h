/* The client through which a host program reaches the device model under `tilewire host`.
 *
 * It is C99 and needs only POSIX. Compile tilewire_client.c with your program.
 *
 * Every function returns 0, or -1 with the cause in the client's `error`. After one failure all
 * later calls fail too. A client is not locked: threads that share one must take turns. */
#ifndef TILEWIRE_CLIENT_H
#define TILEWIRE_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TILEWIRE_LAUNCH_WORDS 10

typedef struct tilewire_client {
    int socket;
    char error[512];
} tilewire_client;

/* Take the socket that `tilewire host` names in the environment variable TILEWIRE_FD. */
int tilewire_open(tilewire_client *client);

/* Read or write bytes of the DRAM bank or the core at NoC coordinates (x, y).
 * `client` is a tilewire_client, as a void pointer so that these can serve as callbacks. */
int tilewire_read(void *client, uint16_t x, uint16_t y, uint64_t address, void *data,
                  size_t size_bytes);
int tilewire_write(void *client, uint16_t x, uint16_t y, uint64_t address, const void *data,
                   size_t size_bytes);

/* Start a program on a core, in place of loading its kernels and releasing the core from reset.
 * `program` names its families and builds, as in "gdnc:conv_taps=4,state_tiles=4".
 * `arguments` are the kernel's runtime arguments: the control block's address, the capacity less
 * 1, the ring's address, the idle spin limit, the status slots' address, the circular buffers'
 * spin limit, the group's x, y and address (0 for none), and the member index. */
int tilewire_launch(void *client, uint16_t x, uint16_t y, const char *program,
                    const uint32_t arguments[TILEWIRE_LAUNCH_WORDS]);

/* Optional: name an allocation, so that accesses which leave it are found. Declare all or none.
 * `format` is "bytes", or that of its tiles: "fp32", "bf16", "bfp8", "bfp6" or "bfp4". */
int tilewire_declare(void *client, uint16_t x, uint16_t y, uint64_t address, size_t size_bytes,
                     const char *format, const char *name);

#ifdef __cplusplus
}
#endif

#endif /* TILEWIRE_CLIENT_H */
