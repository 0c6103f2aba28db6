/* The host's side of tilewire's host protocol, version 1. */
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include "tilewire_client.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/types.h>

enum { VERB_READ = 1, VERB_WRITE = 2, VERB_LAUNCH = 3, VERB_DECLARE = 4 };
enum { REQUEST_BYTES = 28, REPLY_BYTES = 12, MOST_TEXT_BYTES = 4096 };
#define MOST_DATA_BYTES ((size_t)1 << 26)

static int fail(tilewire_client *client, const char *cause)
{
    if (!client->error[0])
        snprintf(client->error, sizeof client->error, "%s", cause);
    return -1;
}

static void put_word(unsigned char *bytes, uint32_t word)
{
    for (int i = 0; i < 4; i++)
        bytes[i] = (unsigned char)(word >> 8 * i);
}

static uint32_t get_word(const unsigned char *bytes)
{
    uint32_t word = 0;
    for (int i = 0; i < 4; i++)
        word |= (uint32_t)bytes[i] << 8 * i;
    return word;
}

static int send_all(tilewire_client *client, const void *data, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t sent = send(client->socket, (const char *)data + done, size_bytes - done,
                            MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return fail(client, strerror(errno));
        done += sent > 0 ? (size_t)sent : 0;
    }
    return 0;
}

static int receive_all(tilewire_client *client, void *data, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t received = recv(client->socket, (char *)data + done, size_bytes - done, 0);
        if (received == 0)
            return fail(client, "the device closed the socket");
        if (received < 0 && errno != EINTR)
            return fail(client, strerror(errno));
        done += received > 0 ? (size_t)received : 0;
    }
    return 0;
}

/* One request and its reply. A read fills `in`, and any other request sends `out`. */
static int exchange(tilewire_client *client, uint32_t verb, uint32_t x, uint32_t y,
                    uint64_t address, const void *out, void *in, size_t size_bytes)
{
    const uint32_t words[] = {verb, x, y, (uint32_t)address, (uint32_t)(address >> 32),
                              (uint32_t)size_bytes};
    unsigned char request[REQUEST_BYTES] = {'T', 'W', 'H', '1'}, reply[REPLY_BYTES];
    const size_t expected_bytes = verb == VERB_READ ? size_bytes : 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        put_word(request + 4 + 4 * i, words[i]);
    if (client->error[0] || send_all(client, request, sizeof request)
        || send_all(client, out, size_bytes - expected_bytes)
        || receive_all(client, reply, sizeof reply))
        return -1;
    const size_t reply_bytes = get_word(reply + 8);
    if (memcmp(reply, "TWD1", 4) == 0 && get_word(reply + 4) != 0) {
        char cause[sizeof client->error] = {0};
        receive_all(client, cause, reply_bytes < sizeof cause ? reply_bytes : sizeof cause - 1);
        return fail(client, cause[0] ? cause : "the device refused the request");
    }
    if (memcmp(reply, "TWD1", 4) != 0 || reply_bytes != expected_bytes)
        return fail(client, "the device's reply is malformed");
    return receive_all(client, in, expected_bytes);
}

int tilewire_open(tilewire_client *client)
{
    const char *text = getenv("TILEWIRE_FD");
    char *end = NULL;
    const long number = text ? strtol(text, &end, 10) : -1;
    client->socket = -1;
    client->error[0] = '\0';
    if (number < 0 || number > INT_MAX || end == text || *end)
        return fail(client, "TILEWIRE_FD names no socket: run this under `tilewire host --`");
    client->socket = (int)number;
    return 0;
}

int tilewire_read(void *client, uint16_t x, uint16_t y, uint64_t address, void *data,
                  size_t size_bytes)
{
    for (size_t done = 0, part; done < size_bytes; done += part) {
        part = size_bytes - done < MOST_DATA_BYTES ? size_bytes - done : MOST_DATA_BYTES;
        if (exchange((tilewire_client *)client, VERB_READ, x, y, address + done, NULL,
                     (char *)data + done, part))
            return -1;
    }
    return 0;
}

int tilewire_write(void *client, uint16_t x, uint16_t y, uint64_t address, const void *data,
                   size_t size_bytes)
{
    for (size_t done = 0, part; done < size_bytes; done += part) {
        part = size_bytes - done < MOST_DATA_BYTES ? size_bytes - done : MOST_DATA_BYTES;
        if (exchange((tilewire_client *)client, VERB_WRITE, x, y, address + done,
                     (const char *)data + done, NULL, part))
            return -1;
    }
    return 0;
}

int tilewire_launch(void *client, uint16_t x, uint16_t y, const char *program,
                    const uint32_t arguments[TILEWIRE_LAUNCH_WORDS])
{
    unsigned char payload[MOST_TEXT_BYTES];
    const size_t word_bytes = 4 * TILEWIRE_LAUNCH_WORDS, text_bytes = strlen(program);
    if (text_bytes > sizeof payload - word_bytes)
        return fail((tilewire_client *)client, "the program's description is too long");
    for (int i = 0; i < TILEWIRE_LAUNCH_WORDS; i++)
        put_word(payload + 4 * i, arguments[i]);
    memcpy(payload + word_bytes, program, text_bytes);
    return exchange((tilewire_client *)client, VERB_LAUNCH, x, y, 0, payload, NULL,
                    word_bytes + text_bytes);
}

int tilewire_declare(void *client, uint16_t x, uint16_t y, uint64_t address, size_t size_bytes,
                     const char *format, const char *name)
{
    char text[MOST_TEXT_BYTES];
    const int length = snprintf(text, sizeof text, "%zu %s %s", size_bytes, format, name);
    if (length < 0 || (size_t)length >= sizeof text)
        return fail((tilewire_client *)client, "the buffer's name is too long");
    return exchange((tilewire_client *)client, VERB_DECLARE, x, y, address, text, NULL,
                    (size_t)length);
}
