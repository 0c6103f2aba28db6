/* The testee protocol in freestanding C. It parses requests and prints answers; every value comes
 * from a provider, which calls a real header or generated code. */

#include "testee.h"

/* The most words or entries that a provider has. */
#ifndef TESTEE_ITEMS
#define TESTEE_ITEMS 1024
#endif

enum { LINE_BYTES = 256 * TESTEE_ITEMS, MOST_TOKENS = TESTEE_ITEMS + 16 };

static char line[LINE_BYTES];
static const char *tokens[MOST_TOKENS]; /* the id, the kind, the family, then key=value */
static size_t token_count;
static char output[4096];
static size_t output_size;
static uint32_t words[TESTEE_ITEMS];
static uint64_t inputs[TESTEE_ITEMS];

static void flush(void)
{
    testee_write(output, output_size);
    output_size = 0;
}

static void put(const char *text)
{
    for (; *text; text++) {
        if (output_size == sizeof output)
            flush();
        output[output_size++] = *text;
    }
}

static void put_number(uint64_t value, unsigned roles)
{
    char digits[21];
    char *first = digits + 20;
    if ((roles & TESTEE_SIGNED) && value >> 63) {
        put("-");
        value = 0u - value;
    }
    *first = '\0';
    do
        *--first = (char)('0' + value % 10u);
    while ((value /= 10u) != 0u);
    put(first);
}

/* What follows the first item of `list` in `text`, or NULL if `text` does not start with it. */
static const char *after(const char *text, const char *list)
{
    for (; text && *list && *list != ','; list++)
        text = *text == *list ? text + 1 : NULL;
    return text;
}

static bool same(const char *text, const char *list)
{
    const char *rest = after(text, list);
    return rest && !*rest;
}

static const char *next_item(const char *list)
{
    while (*list && *list++ != ',') {
    }
    return list;
}

static const char *value_of(const char *prefix, const char *key)
{
    for (size_t i = 3; i < token_count; i++) {
        const char *value = after(after(after(tokens[i], prefix), key), "=");
        if (value)
            return value;
    }
    return NULL;
}

/* A negative number is given in two's complement. */
static uint64_t number(const char *text)
{
    const bool negative = text && *text == '-';
    uint64_t value = 0;
    for (text = negative ? text + 1 : text; text && *text >= '0' && *text <= '9'; text++)
        value = value * 10u + (uint64_t)(*text - '0');
    return negative ? 0u - value : value;
}

/* Whether `number` keeps this value, as an int64_t or a uint64_t. */
static bool is_representable(const char *text, unsigned roles)
{
    const bool negative = *text == '-';
    const uint64_t most = roles & TESTEE_SIGNED ? (UINT64_MAX >> 1) + negative
                                                : negative ? 0u : UINT64_MAX;
    uint64_t value = 0;
    for (text += negative; *text >= '0' && *text <= '9'; text++) {
        const uint64_t digit = (uint64_t)(*text - '0');
        if (value > UINT64_MAX / 10u || value * 10u + digit < digit)
            return false;
        value = value * 10u + digit;
    }
    return value <= most;
}

/* Whether the request has a list of `count` numbers under this key, or more if it `may_go_on`. */
static bool read_list(const char *key, uint64_t *values, size_t count, bool may_go_on)
{
    const char *list = value_of("", key);
    size_t found = 0;
    for (; list && *list && found < count; list = next_item(list))
        values[found++] = number(list);
    return found == count && (may_go_on || !(list && *list));
}

/* Fill `inputs` for an entry. False if the request lacks something that it needs. */
static bool gather(const testee_entry *entry)
{
    size_t count = 0;
    for (const char *key = entry->needs; *key; key = next_item(key), count++) {
        const char *value = value_of("", key);
        inputs[count] = number(value);
        if (!value || (entry->only && entry->only[count] != inputs[count]))
            return false;
    }
    return read_list("arguments", inputs + count, entry->argument_count, false);
}

static const testee_entry *find(const testee_provider *provider, unsigned role, const char *name)
{
    for (size_t i = 0; i < provider->entry_count; i++) {
        const testee_entry *entry = &provider->entries[i];
        if ((entry->roles & role) && (!name || same(entry->name, name)) && gather(entry))
            return entry;
    }
    return NULL;
}

static uint64_t compute(const testee_provider *provider, const testee_entry *entry)
{
    return provider->compute((size_t)(entry - provider->entries), words, inputs);
}

static void begin(const testee_provider *provider, const char *text)
{
    put(" ok by=");
    put(provider->by);
    put(text);
}

static void put_value(const testee_provider *provider, const testee_entry *entry)
{
    put(" fields.");
    put(entry->name);
    put("=");
    put_number(compute(provider, entry), entry->roles);
}

static bool decode(const testee_provider *provider)
{
    const char *names = value_of("", "names");
    if (!names && provider->configuration) /* a real header may give only a part */
        return false;
    for (const char *name = names; name && *name; name = next_item(name))
        if (!find(provider, TESTEE_VALUE, name))
            return false;
    begin(provider, "");
    for (const char *name = names; name && *name; name = next_item(name))
        put_value(provider, find(provider, TESTEE_VALUE, name));
    for (size_t i = 0; !names && i < provider->entry_count; i++)
        if (provider->entries[i].roles & TESTEE_VALUE)
            put_value(provider, &provider->entries[i]);
    return true;
}

static bool encode(const testee_provider *provider)
{
    size_t left = 0;
    bool fits = true;
    for (size_t i = 3; i < token_count; i++)
        left += after(tokens[i], "fields.") != NULL;
    for (size_t i = 0; i < provider->entry_count; i++) {
        const testee_entry *entry = &provider->entries[i];
        const char *value = entry->roles & TESTEE_FIELD ? value_of("fields.", entry->name) : NULL;
        inputs[i] = number(value);
        left -= value != NULL;
        fits = fits && (!value || is_representable(value, entry->roles));
    }
    if (left != 0 || !provider->encode)
        return false;
    if (!fits) { /* which is not a real header's to answer */
        if (!provider->configuration)
            begin(provider, " refused=1");
        return !provider->configuration;
    }
    for (size_t i = 0; i < provider->word_count; i++)
        words[i] = 0xA5A5A5A5u; /* so that a word which is never written shows */
    const int result = provider->encode(inputs, number(value_of("", "canonical")) != 0u,
                                        number(value_of("", "strict")) != 0u, words);
    if (result == TESTEE_NOT_MINE)
        return false;
    begin(provider, result == TESTEE_REFUSED ? " refused=1" : " refused=0 words=");
    for (size_t i = 0; result == TESTEE_ENCODED && i < provider->word_count; i++) {
        put(i ? "," : "");
        put_number(words[i], 0u);
    }
    return true;
}

static bool verdict(const testee_provider *provider)
{
    const testee_entry *predicate = find(provider, TESTEE_VERDICT, NULL);
    if (!predicate)
        return false;
    bool accepted = compute(provider, predicate) != 0u;
    for (size_t i = 0; i < provider->entry_count; i++) {
        const testee_entry *entry = &provider->entries[i];
        if ((entry->roles & TESTEE_CLAUSE) && gather(entry) && !compute(provider, entry))
            accepted = false;
    }
    begin(provider, accepted ? " accepted=1" : " accepted=0");
    return true;
}

static bool rules(const testee_provider *provider)
{
    const char *comma = "";
    if (provider->configuration) /* a real header has no named rules */
        return false;
    begin(provider, " broken=");
    for (size_t i = 0; i < provider->entry_count; i++) {
        const testee_entry *entry = &provider->entries[i];
        if ((entry->roles & TESTEE_RULE) && gather(entry) && !compute(provider, entry)) {
            put(comma);
            put(entry->name);
            comma = ",";
        }
    }
    return true;
}

static bool formula(const testee_provider *provider)
{
    const char *name = value_of("", "name");
    const testee_entry *entry = name ? find(provider, TESTEE_FORMULA, name) : NULL;
    if (!entry)
        return false;
    const uint64_t value = compute(provider, entry);
    begin(provider, " value=");
    put_number(value, entry->roles);
    return true;
}

static bool answer(const testee_provider *provider)
{
    const char *kind = tokens[1], *configuration = value_of("", "configuration");
    if (!same(tokens[2], provider->family))
        return false;
    if (configuration && provider->configuration && !same(configuration, provider->configuration))
        return false;
    if (same(kind, "encode"))
        return encode(provider);
    if (same(kind, "formula") && !value_of("", "words"))
        return formula(provider);
    if (!read_list("words", inputs, provider->word_count, provider->has_tail))
        return false;
    for (size_t i = 0; i < provider->word_count; i++)
        words[i] = (uint32_t)inputs[i];
    if (provider->takes && !provider->takes(words))
        return false;
    return same(kind, "decode")    ? decode(provider)
           : same(kind, "verdict") ? verdict(provider)
           : same(kind, "rules")   ? rules(provider)
                                   : same(kind, "formula") && formula(provider);
}

static void handle(bool whole)
{
    bool answered = token_count > 1 && same(tokens[1], "hello");
    put(tokens[0]);
    if (answered)
        put(token_count > 3 && same(tokens[3], "version=2") ? " ok version=2" : " ok version=1");
    for (size_t i = 0; whole && token_count > 2 && !answered && testee_providers[i]; i++)
        answered = answer(testee_providers[i]);
    put(answered ? "\n" : " decline not implemented in C\n");
    flush();
}

void testee_serve(void)
{
    static char chunk[4096];
    size_t size = 0, count;
    bool whole = true;
    tokens[0] = line;
    token_count = 1;
    while ((count = testee_read(chunk, sizeof chunk)) != 0) {
        for (size_t i = 0; i < count; i++) {
            if (chunk[i] == '\n') {
                line[size] = '\0';
                handle(whole);
                size = 0;
                token_count = 1;
                whole = true;
            } else if (size + 1 == LINE_BYTES || token_count == MOST_TOKENS) {
                whole = false;
            } else if (chunk[i] == ' ') {
                line[size++] = '\0';
                tokens[token_count++] = line + size;
            } else {
                line[size++] = chunk[i];
            }
        }
    }
}
