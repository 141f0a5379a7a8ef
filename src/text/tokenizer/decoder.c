#include "text/tokenizer/decoder.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/tokenizer/alphabet.h"

#include <ctype.h>
#include <stdlib.h>

typedef enum { AT_START, AT_MARKS, AT_BYTES, AT_FUSE, AT_END } decoder_place;

typedef struct {
    decoder *stage;
    decoder_place place; /* of the last component */
} decoder_reading;

static bool move_to(decoder_reading *reading, decoder_place place, const json *component,
                    bough_error *error) {
    bool in_order = place > reading->place;
    reading->place = place;
    return in_order || FAIL(error, BOUGH_UNSUPPORTED, "%s is not supported at this place",
                            json_string(json_get(component, "type")).data);
}

static bool read_replace(decoder *stage, const json *component, bough_error *error) {
    const json *target = json_get(component, "pattern");
    if (!json_get(target, "String") || !slice_is(json_string(json_get(component, "content")), " "))
        return FAIL(error, BOUGH_UNSUPPORTED, "Replace is only supported from a string to a space");
    return component_literal(target, "String", &stage->mark, error);
}

static bool read_metaspace(decoder *stage, const json *component, bough_error *error) {
    prepend_scheme scheme;
    if (!component_metaspace(component, &stage->mark, &scheme, error)) return false;
    stage->strip = scheme == PREPEND_NEVER ? STRIP_NOTHING : STRIP_FIRST_TOKENS_MARKS;
    return true;
}

static bool read_strip(decoder_reading *reading, const json *component, bough_error *error) {
    int64_t start = json_integer(json_get(component, "start"), -1);
    if (reading->place != AT_FUSE || reading->stage->strip != STRIP_NOTHING ||
        !slice_is(json_string(json_get(component, "content")), " ") || start < 0 || start > 1 ||
        json_integer(json_get(component, "stop"), -1) != 0)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "Strip is only supported after Fuse, for one space at the start");
    reading->stage->strip = start ? STRIP_FIRST_SPACE : STRIP_NOTHING;
    reading->place = AT_END;
    return true;
}

static bool read_component(void *context, const json *component, bough_error *error) {
    decoder_reading *reading = context;
    decoder *stage = reading->stage;
    if (component_is(component, "ByteLevel")) {
        stage->byte_level = true;
        return move_to(reading, AT_MARKS, component, error) &&
               move_to(reading, AT_FUSE, component, error);
    }
    if (component_is(component, "WordPiece")) {
        stage->tidies = json_flag(json_get(component, "cleanup"), true);
        stage->strip = STRIP_FIRST_SPACE;
        return move_to(reading, AT_MARKS, component, error) &&
               move_to(reading, AT_END, component, error) &&
               component_literal(component, "prefix", &stage->prefix, error);
    }
    if (component_is(component, "Replace"))
        return move_to(reading, AT_MARKS, component, error) &&
               read_replace(stage, component, error);
    if (component_is(component, "Metaspace"))
        return move_to(reading, AT_MARKS, component, error) &&
               read_metaspace(stage, component, error);
    if (component_is(component, "ByteFallback")) {
        stage->byte_fallback = true;
        return move_to(reading, AT_BYTES, component, error);
    }
    if (component_is(component, "Fuse")) return move_to(reading, AT_FUSE, component, error);
    if (component_is(component, "Strip")) return read_strip(reading, component, error);
    return component_refuse(component, error);
}

bool decoder_read(decoder *stage, const json *description, bough_error *error) {
    decoder_reading reading = {stage, AT_START};
    if (!component_each(description, "decoders", read_component, &reading, error))
        return FAIL_IN(error, "decoder");
    return reading.place != AT_START || FAIL(error, BOUGH_UNSUPPORTED, "there is no decoder");
}

static bool is_byte_name(slice name) {
    return name.length == 6 && slice_starts_with(name, "<0x") && isxdigit((uint8_t)name.data[3]) &&
           isxdigit((uint8_t)name.data[4]) && name.data[5] == '>';
}

static void spell_word_piece(const decoder *stage, slice name, buffer *out) {
    slice prefix = literal_view(&stage->prefix);
    bool continues = slice_equal((slice){name.data, MIN(name.length, prefix.length)}, prefix);
    bool clings = stage->tidies && name.length && strchr(".?!,", name.data[0]);
    size_t skipped = continues ? prefix.length : 0;
    if (name.length && !continues && !clings) buffer_add_byte(out, ' ');
    buffer_add(out, name.data + skipped, name.length - skipped);
}

bool decoder_set_piece(const decoder *stage, token_table *table, bough_token id, slice name,
                       buffer *scratch, bough_error *error) {
    buffer_truncate(scratch, 0);
    if (stage->byte_level) {
        alphabet_read(scratch, name);
    } else if (stage->byte_fallback && is_byte_name(name)) {
        buffer_add_byte(scratch, (char)strtol(name.data + 3, NULL, 16));
        table->entries[id].flags |= TOKEN_BYTE;
    } else if (stage->prefix.length) {
        spell_word_piece(stage, name, scratch);
    } else if (stage->mark.length) {
        alphabet_swap(scratch, name, literal_view(&stage->mark), slice_of(" "));
    } else {
        buffer_add(scratch, name.data, name.length);
    }
    return buffer_check(scratch, error) && table_set_piece(table, id, buffer_view(scratch), error);
}

/* A run of byte tokens that is not UTF-8 as a whole becomes a U+FFFD for each of them. */
static void end_byte_run(buffer *text, size_t start) {
    slice run = {buffer_view(text).data + start, text->length - start};
    if (utf8_valid_length(run) == run.length) return;
    buffer_truncate(text, start);
    for (size_t i = 0; i < run.length; i++) utf8_add(text, 0xFFFD);
}

void decoder_run(const decoder *stage, const token_table *table, const bough_token *tokens,
                 size_t count, buffer *out) {
    buffer text = {0};
    size_t run_start = 0;
    bool strips_marks = stage->strip == STRIP_FIRST_TOKENS_MARKS;
    for (size_t i = 0; i < count; i++) {
        slice piece = table_piece(table, tokens[i]);
        if (piece.length == 0) continue;
        bool is_byte = table_has_flag(table, tokens[i], TOKEN_BYTE);
        if (!is_byte) end_byte_run(&text, run_start);
        if (strips_marks && !is_byte)
            alphabet_swap(&text, table_name(table, tokens[i]), literal_view(&stage->mark),
                          slice_of(""));
        else
            buffer_add(&text, piece.data, piece.length);
        if (!is_byte) run_start = text.length;
        strips_marks = false;
    }
    end_byte_run(&text, run_start);
    slice whole = buffer_view(&text);
    size_t skipped = stage->strip == STRIP_FIRST_SPACE && whole.data[0] == ' ';
    utf8_add_repaired(out, (slice){whole.data + skipped, whole.length - skipped}, true);
    out->failed |= text.failed;
    buffer_free(&text);
}
