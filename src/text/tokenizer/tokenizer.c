#include "text/tokenizer/parts.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "checkpoint/family.h"

/* ---- Loading ---- */

bool tokenizer_set_pieces(tokenizer *parts, bough_error *error) {
    token_table *table = &parts->table;
    buffer scratch = {0};
    bool ok = true;
    for (bough_token id = 0; ok && (size_t)id < table->count; id++)
        ok = decoder_set_piece(&parts->decoding, table, id, table_name(table, id), &scratch, error);
    buffer_free(&scratch);
    return ok;
}

/* Many models do not flag <think>, <tool_call> and their like as special. Added words and runs of
 * spaces are not markers: they are how the model reads ordinary text. */
static bool is_bracketed(slice text) {
    return text.length > 2 &&
           ((slice_starts_with(text, "<") && slice_ends_with(text, ">")) ||
            (slice_starts_with(text, "[") && slice_ends_with(text, "]")) ||
            (slice_starts_with(text, "｜") && slice_ends_with(text, "｜") && text.length > 6));
}

/* A token that is looked for in normalised text is itself normalised, for decoding too. */
bool tokenizer_add_token(tokenizer *parts, added_token token, bool normalized, bough_error *error) {
    if (utf8_valid_length(token.text) < token.text.length)
        return FAIL(error, BOUGH_INVALID, "added token %d is not UTF-8", token.id);
    token.marker = token.control || is_bracketed(token.text);
    parts->table.entries[token.id].flags |=
        TOKEN_ADDED | (token.control ? TOKEN_CONTROL : 0) | (token.marker ? TOKEN_MARKER : 0);
    masked_text text = {token.text};
    normalizer_work work = {0};
    buffer scratch = {0};
    searcher *matching = searcher_new(token.text.length, error);
    bool ok = matching &&
              (!normalized || normalizer_run(&parts->normalizing, &text, &work, matching, error));
    token.text = text.text;
    ok = ok && added_put(normalized ? &parts->normalized_added : &parts->raw_added, token, error) &&
         decoder_set_piece(&parts->decoding, &parts->table, token.id, token.text, &scratch, error);
    searcher_free(matching);
    buffer_free(&scratch);
    normalizer_work_free(&work);
    return ok;
}

/* Files often name only one of a model's stop tokens, so these names also stop a reply in any model
 * that has them as control tokens. */
static bool is_known_stop(slice name) {
    static const char *const names[] = {
        "<|im_end|>",    "<|endoftext|>", "<|end_of_text|>",
        "<|eot_id|>",    "<|eom_id|>",    "<|eot|>",
        "<end_of_turn>", "</s>",          "<｜end▁of▁sentence｜>",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(name, names[i])) return true;
    return false;
}

static void flag_stop(token_table *table, bough_token id) {
    slice name = table_name(table, id);
    /* <|eom|> ends a message, but the model goes on with another in the same turn. */
    if (id >= 0 && (size_t)id < table->count && !slice_is(name, "<|eom|>"))
        table->entries[id].flags |= TOKEN_STOP;
}

static void flag_stops(tokenizer *parts, const text_config *config) {
    token_table *table = &parts->table;
    for (int i = 0; i < config->stop_count; i++) flag_stop(table, config->stop_tokens[i]);
    flag_stop(table, parts->roles[ROLE_EOS]);
    for (bough_token id = 0; (size_t)id < table->count; id++)
        if (table_has_flag(table, id, TOKEN_CONTROL) && is_known_stop(table_name(table, id)))
            flag_stop(table, id);
}

tokenizer *tokenizer_load(const checkpoint *files, bough_error *error) {
    tokenizer *parts = NEW(tokenizer, error);
    if (!parts) return NULL;
    parts->model.table = &parts->table;
    const gguf *metadata = checkpoint_gguf(files);
    bool ok = metadata ? tokenizer_read_gguf(parts, metadata, error)
                       : tokenizer_read_folder(parts, checkpoint_folder(files), error);
    if (metadata && checkpoint_config(files)->family->gguf_ignores_merges)
        parts->model.ignore_merges = true;
    if (!ok || (!parts->pieces.longest_word && !bpe_finish(&parts->model, error))) {
        tokenizer_free(parts);
        return NULL;
    }
    added_finish(&parts->raw_added);
    added_finish(&parts->normalized_added);
    flag_stops(parts, checkpoint_text_config(files));
    return parts;
}

void tokenizer_free(tokenizer *vocabulary) {
    if (!vocabulary) return;
    table_free(&vocabulary->table);
    added_free(&vocabulary->raw_added);
    normalizer_free(&vocabulary->normalizing);
    added_free(&vocabulary->normalized_added);
    splitter_free(&vocabulary->splitting);
    bpe_free(&vocabulary->model);
    free(vocabulary);
}

/* ---- Encoding ---- */

typedef struct {
    const tokenizer *parts;
    bool parse_control;
    token_list *out;
    normalizer_work normalizing;
    splitter_work splitting;
    bpe_work merging;
} encoding;

static bool encode_word(void *context, slice word, bough_error *error) {
    encoding *job = context;
    const tokenizer *parts = job->parts;
    if (parts->pieces.longest_word)
        return wordpiece_encode(&parts->pieces, &parts->table, word, job->out, error);
    return bpe_encode(&parts->model, word, &job->merging, job->out, error);
}

/* Encodes what lies between two raw added tokens. */
static bool encode_stretch(encoding *job, masked_text text, bool first, bough_error *error) {
    const tokenizer *parts = job->parts;
    if (!normalizer_run(&parts->normalizing, &text, &job->normalizing, job->splitting.matching,
                        error))
        return false;
    for (added_walk walk = {text, job->parse_control};; first = false) {
        bough_token added = added_next(&parts->normalized_added, &walk);
        if (!splitter_run(&parts->splitting, walk.before.text, first, &job->splitting, error))
            return false;
        if (added < 0) return true;
        if (!token_list_add(job->out, added, error)) return false;
    }
}

static bool encode_text(encoding *job, masked_text text, bough_error *error) {
    added_walk walk = {text, job->parse_control};
    for (bool first = true;; first = false) {
        bough_token added = added_next(&job->parts->raw_added, &walk);
        if (!encode_stretch(job, walk.before, first, error)) return false;
        if (added < 0) return true;
        if (!token_list_add(job->out, added, error)) return false;
    }
}

static bool add_frame(const encoding *job, size_t start, size_t end, bough_error *error) {
    for (size_t i = start; i < end; i++)
        if (!token_list_add(job->out, job->parts->frame[i], error)) return false;
    return true;
}

bool tokenizer_encode(const tokenizer *vocabulary, slice text, const uint8_t *plain, unsigned flags,
                      token_list *out, bough_error *error) {
    size_t valid = utf8_valid_length(text), old_count = out->count;
    if (valid < text.length)
        return FAIL(error, BOUGH_INVALID, "the text is not UTF-8: byte %zu is 0x%02X", valid,
                    (uint8_t)text.data[valid]);
    encoding job = {vocabulary, flags & BOUGH_PARSE_SPECIAL, out};
    job.splitting = (splitter_work){encode_word, &job, searcher_new(text.length, error)};
    bool framed = flags & BOUGH_ADD_SPECIAL;
    size_t middle = vocabulary->frame_before;
    bool ok = job.splitting.matching && (!framed || add_frame(&job, 0, middle, error)) &&
              (text.length == 0 || encode_text(&job, (masked_text){text, plain}, error)) &&
              (!framed || add_frame(&job, middle, vocabulary->frame_count, error));
    if (!ok) out->count = old_count;
    searcher_free(job.splitting.matching);
    normalizer_work_free(&job.normalizing);
    splitter_work_free(&job.splitting);
    bpe_work_free(&job.merging);
    return ok;
}

/* ---- Decoding, and facts about tokens ---- */

void tokenizer_decode(const tokenizer *vocabulary, const bough_token *tokens, size_t count,
                      buffer *out) {
    decoder_run(&vocabulary->decoding, &vocabulary->table, tokens, count, out);
}

int tokenizer_size(const tokenizer *vocabulary) { return (int)vocabulary->table.count; }

slice tokenizer_piece(const tokenizer *vocabulary, bough_token token) {
    return table_piece(&vocabulary->table, token);
}

bool tokenizer_strips_first_space(const tokenizer *vocabulary) {
    return vocabulary->decoding.strip != STRIP_NOTHING;
}

bool tokenizer_is_control(const tokenizer *vocabulary, bough_token token) {
    return table_has_flag(&vocabulary->table, token, TOKEN_CONTROL);
}

bough_token tokenizer_marker(const tokenizer *vocabulary, const char *text) {
    /* The table's index lacks the tokens that a folder adds to its vocabulary. */
    bough_token token = added_find(&vocabulary->raw_added, slice_of(text));
    if (token < 0) token = added_find(&vocabulary->normalized_added, slice_of(text));
    if (token < 0) token = table_find(&vocabulary->table, slice_of(text));
    return table_has_flag(&vocabulary->table, token, TOKEN_MARKER) ? token : -1;
}

bool tokenizer_is_stop(const tokenizer *vocabulary, bough_token token) {
    return table_has_flag(&vocabulary->table, token, TOKEN_STOP);
}

bough_token tokenizer_role(const tokenizer *vocabulary, token_role role) {
    return vocabulary->roles[role];
}
