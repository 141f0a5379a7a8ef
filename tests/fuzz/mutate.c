/* Mutations that get past the syntax. json-c is not traced, so libFuzzer alone would seldom find a
 * key: they come from the target's dictionary, which FUZZ_WORDS names. */
#include "harness.h"

#include "../random.h"
#include "base/file.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_WORDS = 4096, MAX_OPEN = 64, MAX_TEXT = 512 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

#define ANY_OF(list, random) (list)[random_below(random, (int)COUNT_OF(list))]

static const int64_t NUMBERS[] = {
    0,   1,   2,   3,    4,    5,    7,     8,       16,      31,        32,         33,        64,
    128, 255, 256, 1024, 1025, 4096, 65536, 1 << 20, 1 << 28, INT32_MAX, UINT32_MAX, INT64_MAX, -1};

/* With its quotes. */
static slice any_word(uint64_t *random) {
    static buffer text;
    static slice words[MAX_WORDS] = {{"\"\"", 2}};
    static int count = 1;
    bough_error error;
    const char *path = text.data ? NULL : getenv("FUZZ_WORDS");
    if (path) {
        require(file_read_all(path, SIZE_MAX, &text, &error), &error);
        for (char *line = strtok(text.data, "\n"); line; line = strtok(NULL, "\n"))
            if (count < MAX_WORDS && !strchr(line, '\\')) words[count++] = slice_of(line);
    }
    return words[random_below(random, count)];
}

/* ---- JSON ---- */

typedef struct {
    slice whole, value; /* a member's whole has its key too */
} element;

static const char *token_end(const char *at, const char *end) {
    if (*at == '"') {
        while (++at < end && *at != '"') at += *at == '\\' && at + 1 < end;
        return at < end ? at + 1 : end;
    }
    const char *start = at;
    while (at < end && (isalnum((uint8_t)*at) || *at == '-' || *at == '+' || *at == '.')) at++;
    return at > start ? at : at + 1;
}

static slice between(const char *from, const char *to) {
    return (slice){from, (size_t)(to - from)};
}

/* Any item or member, each as likely. It has no data if there is none. */
static element any_element(slice text, uint64_t *random) {
    struct {
        const char *key, *bracket;
    } open[MAX_OPEN] = {{0}};
    element chosen = {0};
    int depth = 0, seen = 0;
    const char *end = text.data + text.length;
    for (const char *at = text.data, *next; at < end && depth + 1 < MAX_OPEN; at = next) {
        const char *start = at;
        next = token_end(at, end);
        if (*at == '{' || *at == '[') {
            open[++depth].key = NULL;
            open[depth].bracket = at;
            continue;
        }
        if (!depth || strchr(",: \r\n\t", *at)) continue;
        if (*at == '}' || *at == ']') start = open[depth--].bracket;
        if (*at == '"' && next < end && *next == ':') {
            open[depth].key = at;
        } else if (depth && random_below(random, ++seen) == 0) {
            const char *key = open[depth].key;
            chosen = (element){between(key ? key : start, next), between(start, next)};
        }
    }
    return chosen;
}

static void add_slice(buffer *out, slice text) { buffer_add(out, text.data, text.length); }

static void add_new_value(buffer *out, slice input, uint64_t *random) {
    static const char *const odd[] = {"null",
                                      "true",
                                      "false",
                                      "[]",
                                      "{}",
                                      "\"\"",
                                      "\"\\u0000\"",
                                      "\"\\ud83d\"",
                                      "\"é😀\"",
                                      "0.5",
                                      "-0.0",
                                      "1e-30",
                                      "1e308",
                                      "-1e999",
                                      "[null]",
                                      "NaN",
                                      "18446744073709551615"};
    switch (random_below(random, 7)) {
    case 0: buffer_add_text(out, ANY_OF(odd, random)); break;
    case 1:
    case 2: buffer_format(out, "%lld", (long long)ANY_OF(NUMBERS, random)); break;
    case 3: add_slice(out, any_word(random)); break;
    case 4:
        buffer_add_byte(out, '[');
        add_new_value(out, input, random);
        buffer_add_byte(out, ']');
        break;
    default: add_slice(out, any_element(input, random).value);
    }
}

/* Leaves a string's quotes alone. */
static void add_altered(buffer *out, slice value) {
    uint8_t text[MAX_TEXT];
    size_t quoted = value.length > 1 && value.data[0] == '"';
    size_t length = MIN(value.length - 2 * quoted, MAX_TEXT);
    memcpy(text, value.data + quoted, length);
    length = LLVMFuzzerMutate(text, length, MIN(length + 32, MAX_TEXT));
    buffer_add(out, "\"", quoted);
    buffer_add(out, text, length);
    buffer_add(out, "\"", quoted);
}

static void add_changed(buffer *out, element old, slice input, uint64_t *random) {
    slice key = between(old.whole.data, old.value.data);
    int change = random_below(random, 8);
    if (change < 3) {
        add_slice(out, key);
        if (change || strchr("[{", old.value.data[0]))
            add_new_value(out, input, random);
        else
            add_altered(out, old.value);
        return;
    }
    /* The others give it a neighbour, another key, or both. */
    if (change > 3) add_slice(out, old.whole);
    if (change > 3) buffer_add_byte(out, ',');
    element other = any_element(input, random);
    if (change == 7 && other.whole.data &&
        (other.whole.data < other.value.data) == (key.length > 0)) {
        add_slice(out, other.whole);
        return;
    }
    if (key.length) add_slice(out, any_word(random));
    if (key.length) buffer_add_byte(out, ':');
    if (change < 5)
        add_slice(out, old.value);
    else
        add_new_value(out, input, random);
}

size_t mutate_json(char *data, size_t length, size_t room, uint64_t *random) {
    slice input = {data, length}, rest = input, part = input;
    for (int seen = 0; rest.length;) {
        slice next = next_part(&rest);
        if (next.length > 1 && random_below(random, ++seen) == 0) part = next;
    }
    element old = any_element(part, random);
    if (!old.whole.data) return 0;
    slice after = between(old.whole.data + old.whole.length, data + length);
    buffer out = {0};
    add_slice(&out, between(data, old.whole.data));
    if (slice_starts_with(after, ",") && random_below(random, 8) == 0)
        next_byte(&after);
    else
        add_changed(&out, old, input, random);
    add_slice(&out, after);
    length = out.length <= room ? out.length : 0;
    if (length) memcpy(data, out.data, length);
    buffer_free(&out);
    return length;
}

/* ---- GGUF ---- */

/* Where the name ends that has its length at `at`; 0 if this is no key or tensor. */
static size_t name_end(const char *data, size_t length, size_t at) {
    uint64_t size;
    memcpy(&size, data + at, sizeof size);
    if (size < 6 || size > 64 || at + 8 + size + 32 > length) return 0;
    return memchr(data + at + 8, '.', size) && islower((uint8_t)data[at + 8]) ? at + 8 + size : 0;
}

/* Changes a number that follows some name: a type, a value, a count, a side or an offset. */
size_t mutate_gguf(char *data, size_t length, size_t room, uint64_t *random) {
    (void)room;
    size_t chosen = 0;
    int seen = 0;
    for (size_t at = 0; at + 8 < length; at++) {
        size_t end = name_end(data, length, at);
        if (end && random_below(random, ++seen) == 0) chosen = end;
    }
    if (!chosen) return 0;
    char *field = data + chosen + (random_below(random, 2) ? 4 : 4 * random_below(random, 8));
    uint32_t old;
    memcpy(&old, field, sizeof old);
    const uint32_t values[] = {old + 1,
                               old - 1,
                               old * 2,
                               old / 2,
                               (uint32_t)random_below(random, 43),
                               (uint32_t)ANY_OF(NUMBERS, random)};
    memcpy(field, &ANY_OF(values, random), sizeof old);
    return length;
}
