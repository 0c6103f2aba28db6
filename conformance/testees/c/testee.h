/* What testee.c needs to know about the code under test. Valid as C99 and as C++. */

#ifndef TILEWIRE_TESTEE_H
#define TILEWIRE_TESTEE_H

#include <stddef.h>
#include <stdint.h>
#ifndef __cplusplus
#include <stdbool.h>
#endif

/* An entry may have several roles. */
enum {
    TESTEE_VALUE = 1,   /* `decode` can give it */
    TESTEE_FIELD = 2,   /* `encode` takes it */
    TESTEE_RULE = 4,    /* `rules` lists it when it is 0 */
    TESTEE_VERDICT = 8, /* the predicate behind `verdict` */
    TESTEE_CLAUSE = 16, /* a further condition of `verdict`, if its inputs are given */
    TESTEE_FORMULA = 32,
    TESTEE_SIGNED = 64  /* its values may be negative, and travel sign-extended */
};

enum { TESTEE_NOT_MINE = -1, TESTEE_REFUSED = 0, TESTEE_ENCODED = 1 };

typedef struct testee_entry {
    unsigned roles;
    const char *name;
    /* Keys of the request, joined by commas. Their values lead `inputs`; arguments follow. */
    const char *needs;
    /* The values that those keys must have, for code that was compiled for one build. */
    const uint64_t *only;
    size_t argument_count;
} testee_entry;

/* One block class in generated code, or one real header in one configuration. */
typedef struct testee_provider {
    const char *family;
    const char *by;
    const char *configuration; /* NULL if it stands for all */
    size_t word_count;
    bool has_tail; /* more words may follow, which it does not read */
    const testee_entry *entries;
    size_t entry_count;
    bool (*takes)(const uint32_t *words); /* NULL if it takes any block */
    uint64_t (*compute)(size_t entry, uint32_t *words, const uint64_t *inputs);
    /* `fields` is indexed like `entries`. NULL if it cannot encode. */
    int (*encode)(const uint64_t *fields, bool canonical, bool strict, uint32_t *words);
} testee_provider;

/* For a real struct's members. C++ converts an integer to an enumeration only if it is asked to. */
#ifdef __cplusplus
#define TESTEE_SET(member, value) ((member) = static_cast<__typeof__(member)>(value))
#else
#define TESTEE_SET(member, value) ((member) = (value))
#endif

/* The bytes of a float or a pointer. Testees run only on little-endian machines. */
static inline uint64_t testee_bits(const void *member, size_t size)
{
    uint64_t bits = 0;
    __builtin_memcpy(&bits, member, size);
    return bits;
}

/* In order of preference, and ended by NULL. */
extern const testee_provider *const testee_providers[];

/* The platform: hosted.c or rv32.c. Reading gives 0 at the end of the input. */
size_t testee_read(char *buffer, size_t size);
void testee_write(const char *text, size_t size);

/* Answer requests until the input ends. */
void testee_serve(void);

#endif
