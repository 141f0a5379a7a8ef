/* tokenizer PATH: loads a model's tokenizer and answers each request on standard input with a line
 * of JSON. A request is three uint32 (a command, flags, a length) and that many bytes. Commands:
 * 'e' encodes a text, 'm' a text followed by its mask, 'd' decodes int32 tokens, 'i' describes. */
#include "text/tokenizer/tokenizer.h"
#include "base/json.h"
#include "base/memory.h"
#include "models/registry.h"

#include <stdio.h>

static void encode(const tokenizer *vocabulary, slice text, const uint8_t *plain, unsigned flags,
                   buffer *out) {
    token_list tokens = {0};
    bough_error error;
    if (tokenizer_encode(vocabulary, text, plain, flags, &tokens, &error)) {
        buffer_add_byte(out, '[');
        for (size_t i = 0; i < tokens.count; i++)
            buffer_format(out, "%s%d", i ? "," : "", tokens.items[i]);
        buffer_add_byte(out, ']');
    } else {
        json_write_string(out, slice_of(error.message));
    }
    free(tokens.items);
}

static void add_hex(slice bytes, buffer *out) {
    static const char digits[] = "0123456789abcdef";
    buffer_add_byte(out, '"');
    for (size_t i = 0; i < bytes.length; i++) {
        buffer_add_byte(out, digits[(uint8_t)bytes.data[i] >> 4]);
        buffer_add_byte(out, digits[bytes.data[i] & 15]);
    }
    buffer_add_byte(out, '"');
}

static void list_tokens(const tokenizer *vocabulary, const char *key,
                        bool (*test)(const tokenizer *, bough_token), buffer *out) {
    buffer_format(out, "\"%s\":[", key);
    int listed = 0;
    for (bough_token id = -1; id <= tokenizer_size(vocabulary); id++)
        if (test(vocabulary, id)) buffer_format(out, "%s%d", listed++ ? "," : "", id);
    buffer_add_text(out, "],");
}

static void describe(const tokenizer *vocabulary, buffer *out) {
    buffer_format(out, "{\"strips\":%d,\"bos\":%d,\"eos\":%d,\"pad\":%d,\"unk\":%d,",
                  tokenizer_strips_first_space(vocabulary), tokenizer_role(vocabulary, ROLE_BOS),
                  tokenizer_role(vocabulary, ROLE_EOS), tokenizer_role(vocabulary, ROLE_PAD),
                  tokenizer_role(vocabulary, ROLE_UNK));
    list_tokens(vocabulary, "controls", tokenizer_is_control, out);
    list_tokens(vocabulary, "stops", tokenizer_is_stop, out);
    buffer_add_text(out, "\"pieces\":[");
    for (bough_token id = 0; id < tokenizer_size(vocabulary); id++) {
        if (id) buffer_add_byte(out, ',');
        add_hex(tokenizer_piece(vocabulary, id), out);
    }
    buffer_add_text(out, "]}");
}

static void answer(const tokenizer *vocabulary, uint32_t command, unsigned flags, const void *body,
                   size_t length) {
    buffer out = {0}, text = {0};
    if (command == 'e') {
        encode(vocabulary, (slice){body, length}, NULL, flags, &out);
    } else if (command == 'm') {
        const uint8_t *plain = (const uint8_t *)body + length / 2;
        encode(vocabulary, (slice){body, length / 2}, plain, flags, &out);
    } else if (command == 'd') {
        tokenizer_decode(vocabulary, body, length / sizeof(bough_token), &text);
        add_hex(buffer_view(&text), &out);
    } else {
        describe(vocabulary, &out);
    }
    puts(buffer_view(&out).data);
    buffer_free(&out);
    buffer_free(&text);
}

int main(int argc, char **argv) {
    bough_error error = {BOUGH_INVALID, "usage: tokenizer PATH"};
    checkpoint *files = argc == 2 ? checkpoint_open(&FAMILIES, argv[1], NULL, &error) : NULL;
    tokenizer *vocabulary = files ? tokenizer_load(files, &error) : NULL;
    checkpoint_close(files);
    if (!vocabulary) {
        fprintf(stderr, "error: %s\n", error.message);
        return 2;
    }
    for (uint32_t head[3]; fread(head, sizeof head, 1, stdin) == 1;) {
        char *body = NEW_ARRAY(char, head[2], &error);
        INVARIANT(body && fread(body, 1, head[2], stdin) == head[2]);
        answer(vocabulary, head[0], head[1], body, head[2]);
        free(body);
    }
    tokenizer_free(vocabulary);
    return 0;
}
