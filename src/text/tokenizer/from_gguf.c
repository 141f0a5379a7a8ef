/* Loads the tokenizer.ggml.* metadata of a GGUF file. */
#include "text/tokenizer/parts.h"

#include "base/numbers.h"
#include "base/printable.h"

#include <math.h>

#define KEY(name) "tokenizer.ggml." name

/* Finding a scored token's merges takes time quadratic in its length. */
enum { MAX_SCORED_BYTES = 256 };

enum { TYPE_NORMAL = 1, TYPE_UNKNOWN, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

/* ---- Pre-tokenizers. A GGUF has only a name for what its tokenizer.json spelt out. ---- */

enum { USES_NFC = 1, SPLITS_DIGITS = 2, IGNORES_MERGES = 4, ADDS_BOS = 8 };

static const struct {
    const char *name, *expression;
    unsigned traits; /* ADDS_BOS is for files that do not say */
} pipelines[] = {
    {"gpt-2", PATTERN_GPT2, 0},
    {"phi-2", PATTERN_GPT2, 0},
    {"smollm", PATTERN_GPT2, SPLITS_DIGITS},
    {"starcoder", PATTERN_GPT2, SPLITS_DIGITS},
    {"refact", PATTERN_GPT2, SPLITS_DIGITS},
    {"llama-bpe", PATTERN_LLAMA3, IGNORES_MERGES | ADDS_BOS},
    {"llama3", PATTERN_LLAMA3, IGNORES_MERGES | ADDS_BOS},
    {"llama-v3", PATTERN_LLAMA3, IGNORES_MERGES | ADDS_BOS},
    {"smaug-bpe", PATTERN_LLAMA3, 0},
    {"dbrx", PATTERN_LLAMA3, 0},
    {"qwen2", PATTERN_QWEN2, USES_NFC},
    {"deepseek-r1-qwen", PATTERN_QWEN2, USES_NFC},
    {"qwen35", PATTERN_QWEN35, USES_NFC},
    {"llama4", PATTERN_LLAMA4, IGNORES_MERGES | ADDS_BOS},
    {"tekken", PATTERN_TEKKEN, IGNORES_MERGES | ADDS_BOS},
};

static bool use_byte_level(tokenizer *parts, const gguf *metadata, bool *adds_bos,
                           bough_error *error) {
    slice name = gguf_string(gguf_find(metadata, KEY("pre")), 0);
    if (!name.data)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    KEY("pre") " is missing: convert the model again with a newer converter");
    size_t i = 0;
    while (i < COUNT_OF(pipelines) && !slice_is(name, pipelines[i].name)) i++;
    if (i == COUNT_OF(pipelines))
        return FAIL(error, BOUGH_UNSUPPORTED, KEY("pre") " \"%s\" is not supported",
                    printable(name).text);
    unsigned traits = pipelines[i].traits;
    *adds_bos = traits & ADDS_BOS;
    parts->model.ignore_merges = traits & IGNORES_MERGES;
    parts->decoding.byte_level = true;
    if (traits & USES_NFC)
        parts->normalizing = (normalizer){{{NORMALIZE_UNICODE, .compose = true}}, 1};
    if (traits & SPLITS_DIGITS && !splitter_add_split(&parts->splitting, PATTERN_DIGIT, error))
        return false;
    return splitter_add_split(&parts->splitting, pipelines[i].expression, error) &&
           splitter_add_bytes(&parts->splitting, error);
}

/* add_space_prefix does not distinguish Llama 2's behaviour, a space mark before every stretch of
 * text, from a mark at the very start only. Nanbeige needs the latter, and can be recognised only
 * by its vocabulary. */
static bool marks_only_the_start(const gguf *metadata) {
    const gguf_value *names = gguf_find(metadata, KEY("tokens"));
    return slice_is(gguf_string(names, 166100), "<|im_start|>") &&
           slice_is(gguf_string(names, 166101), "<|im_end|>");
}

static void use_sentencepiece(tokenizer *parts, const gguf *metadata) {
    const literal_text mark = {SPACE_MARK, sizeof SPACE_MARK - 1};
    bool prefix = gguf_integer(gguf_find(metadata, KEY("add_space_prefix")), 0, true);
    bool only_first = marks_only_the_start(metadata);
    if (prefix && !only_first)
        parts->normalizing = (normalizer){{{NORMALIZE_PREPEND, .content = mark}}, 1};
    prepend_scheme scheme = prefix && only_first ? PREPEND_FIRST : PREPEND_NEVER;
    parts->splitting = (splitter){{{WORDS_MARK_SPACES, .mark = mark, .scheme = scheme}}, 1};
    parts->model.byte_fallback = parts->model.fuse_unknown = true;
    parts->decoding = (decoder){false, mark, true, prefix ? STRIP_FIRST_SPACE : STRIP_NOTHING};
}

static bool use_wordpiece(tokenizer *parts, const gguf *metadata, bough_error *error) {
    bool lowers = gguf_integer(gguf_find(metadata, KEY("normalizer.lowercase")), 0, true);
    bool strips = gguf_integer(gguf_find(metadata, KEY("normalizer.strip_accents")), 0, lowers);
    parts->pieces = (wordpiece){USUAL_WORD_CHARACTERS, {"##", 2}};
    parts->decoding =
        (decoder){.strip = STRIP_FIRST_SPACE, .prefix = parts->pieces.prefix, .tidies = true};
    unsigned changes = CHANGE_CLEAN | CHANGE_SPACE_CJK | (lowers ? CHANGE_LOWERCASE : 0) |
                       (strips ? CHANGE_STRIP_ACCENTS : 0);
    return normalizer_add_bert(&parts->normalizing, changes, error) &&
           splitter_add_bert(&parts->splitting, error);
}

/* ---- Tokens ---- */

/* The converter marks the WordPiece tokens that start a word, and not those that continue one.
 * The result may lie in `scratch`. */
static slice own_name(const tokenizer *parts, slice name, int64_t type, buffer *scratch) {
    enum { MARK_BYTES = sizeof SPACE_MARK - 1 };
    if (type == TYPE_UNUSED) return slice_of("");
    if (!parts->pieces.longest_word) return name;
    if (name.length > MARK_BYTES && slice_starts_with(name, SPACE_MARK))
        return (slice){name.data + MARK_BYTES, name.length - MARK_BYTES};
    if (type != TYPE_NORMAL) return name;
    buffer_truncate(scratch, 0);
    buffer_add_text(scratch, "##");
    buffer_add(scratch, name.data, name.length);
    return buffer_view(scratch);
}

static bool check_length(const gguf *metadata, const char *key, size_t count, bough_error *error) {
    size_t length = gguf_count(gguf_find(metadata, key));
    return length == count ||
           FAIL(error, BOUGH_INVALID, "%s has %zu items for %zu tokens", key, length, count);
}

static bool read_tokens(tokenizer *parts, const gguf *metadata, buffer *scratch,
                        bough_error *error) {
    const gguf_value *names = gguf_find(metadata, KEY("tokens"));
    const gguf_value *types = gguf_find(metadata, KEY("token_type"));
    if (!gguf_string(names, 0).data)
        return FAIL(error, BOUGH_INVALID, KEY("tokens") " is missing, or holds no strings");
    size_t count = gguf_count(names);
    if (types && !check_length(metadata, KEY("token_type"), count, error)) return false;
    for (size_t id = 0; id < count; id++) {
        slice name =
            own_name(parts, gguf_string(names, id), gguf_integer(types, id, TYPE_NORMAL), scratch);
        if (!buffer_check(scratch, error) || !table_add(&parts->table, (int64_t)id, name, error))
            return false;
    }
    if (!table_index(&parts->table, error) || !tokenizer_set_pieces(parts, error)) return false;
    for (size_t id = 0; id < count; id++) {
        int64_t type = gguf_integer(types, id, TYPE_NORMAL);
        bool control = type == TYPE_CONTROL || type == TYPE_UNKNOWN;
        if (!control && type != TYPE_USER_DEFINED) continue;
        slice name = own_name(parts, gguf_string(names, id), type, scratch);
        /* Older converters stored <|im_end|> and the like as user-defined tokens. Newer ones make
         * them control tokens by this rule. */
        control |= slice_starts_with(name, "<|") && slice_ends_with(name, "|>");
        added_token token = {name, (bough_token)id, control};
        if (!tokenizer_add_token(parts, token, false, error)) return false;
    }
    return true;
}

static bool read_roles(tokenizer *parts, const gguf *metadata, bool sentencepiece,
                       bough_error *error) {
    static const struct {
        const char *key;
        bough_token usual; /* in SentencePiece */
    } roles[ROLE_COUNT] = {{KEY("bos_token_id"), 1},
                           {KEY("eos_token_id"), 2},
                           {KEY("padding_token_id"), -1},
                           {KEY("unknown_token_id"), 0}};
    for (int role = 0; role < ROLE_COUNT; role++) {
        bool has_usual =
            sentencepiece && table_has_flag(&parts->table, roles[role].usual, TOKEN_CONTROL);
        int64_t id = gguf_integer(gguf_find(metadata, roles[role].key), 0,
                                  has_usual ? roles[role].usual : -1);
        if (id == UINT32_MAX) id = -1; /* how some converters write "none" */
        if (id < -1 || id >= (int64_t)parts->table.count)
            return FAIL(error, BOUGH_INVALID, "%s is not among the %zu tokens", roles[role].key,
                        parts->table.count);
        parts->roles[role] = (bough_token)id;
    }
    parts->model.unknown = sentencepiece ? parts->roles[ROLE_UNK] : -1;
    return true;
}

static void read_frame(tokenizer *parts, const gguf *metadata, bool adds_bos) {
    bough_token bos = parts->roles[ROLE_BOS], eos = parts->roles[ROLE_EOS];
    if (bos >= 0 && gguf_integer(gguf_find(metadata, KEY("add_bos_token")), 0, adds_bos))
        parts->frame[parts->frame_count++] = bos;
    parts->frame_before = parts->frame_count;
    if (eos >= 0 && gguf_integer(gguf_find(metadata, KEY("add_eos_token")), 0, false))
        parts->frame[parts->frame_count++] = eos;
}

/* "seperator" is GGUF's own spelling of the key. */
static bool read_bert_frame(tokenizer *parts, const gguf *metadata, bough_error *error) {
    static const struct {
        const char *key, *usual;
    } specials[] = {{KEY("bos_token_id"), "[CLS]"},
                    {KEY("seperator_token_id"), "[SEP]"},
                    {KEY("unknown_token_id"), "[UNK]"}};
    bough_token *targets[] = {&parts->frame[0], &parts->frame[1], &parts->pieces.unknown};
    for (size_t i = 0; i < COUNT_OF(specials); i++) {
        int64_t id = gguf_integer(gguf_find(metadata, specials[i].key), 0,
                                  table_find(&parts->table, slice_of(specials[i].usual)));
        if (!table_name(&parts->table, id).length)
            return FAIL(error, BOUGH_INVALID, "%s is missing, or is no token's id",
                        specials[i].key);
        *targets[i] = (bough_token)id;
    }
    parts->frame_before = 1;
    parts->frame_count = 2;
    return true;
}

/* ---- Merges ---- */

static bool read_merges(bpe *model, const gguf *metadata, bough_error *error) {
    const gguf_value *lines = gguf_find(metadata, KEY("merges"));
    if (!lines) return FAIL(error, BOUGH_INVALID, KEY("merges") " is missing");
    for (size_t i = 0; i < gguf_count(lines); i++)
        if (!bpe_add_line(model, gguf_string(lines, i), error)) return false;
    return true;
}

static bool is_mergeable(const token_table *table, bough_token id) {
    return table_name(table, id).length && !table_has_flag(table, id, TOKEN_MARKER | TOKEN_BYTE);
}

/* A rank that falls as the score rises: a float's bits, put in order. */
static uint32_t rank_of(float score) {
    uint32_t bits;
    score += 0.0F; /* -0 becomes 0 */
    memcpy(&bits, &score, sizeof bits);
    return signbit(score) ? bits : 0x7FFFFFFF - bits;
}

/* In SentencePiece any two neighbours merge if together they are a token. */
static bool add_splits(bpe *model, bough_token id, uint32_t rank, bough_error *error) {
    const token_table *table = model->table;
    slice name = table_name(table, id);
    if (name.length > MAX_SCORED_BYTES)
        return FAIL(error, BOUGH_INVALID, "token %d is longer than %d bytes", id, MAX_SCORED_BYTES);
    for (size_t cut = 1; cut < name.length; cut++) {
        if ((name.data[cut] & 0xC0) == 0x80) continue;
        bough_token left = table_find(table, (slice){name.data, cut});
        if (!is_mergeable(table, left)) continue;
        bough_token right = table_find(table, (slice){name.data + cut, name.length - cut});
        if (is_mergeable(table, right) &&
            !bpe_add_merge(model, (bpe_merge){left, right, id, rank}, error))
            return false;
    }
    return true;
}

/* A file converted from a tokenizer.json gives all tokens the same score, and their ids then give
 * the order of merges. */
static bool scores_differ(const token_table *table, const gguf_value *scores) {
    double lowest = INFINITY, highest = -INFINITY;
    for (bough_token id = 0; (size_t)id < table->count; id++) {
        if (!is_mergeable(table, id)) continue;
        lowest = fmin(lowest, gguf_number(scores, (size_t)id, 0));
        highest = fmax(highest, gguf_number(scores, (size_t)id, 0));
    }
    return lowest < highest;
}

static bool read_scores(bpe *model, const gguf *metadata, bough_error *error) {
    const token_table *table = model->table;
    const gguf_value *scores = gguf_find(metadata, KEY("scores"));
    if (!check_length(metadata, KEY("scores"), table->count, error)) return false;
    bool by_score = scores_differ(table, scores);
    for (bough_token id = 0; (size_t)id < table->count; id++) {
        if (!is_mergeable(table, id)) continue;
        float score = (float)gguf_number(scores, (size_t)id, NAN);
        if (isnan(score))
            return FAIL(error, BOUGH_INVALID, "the score of token %d is not a number", id);
        if (!add_splits(model, id, by_score ? rank_of(score) : (uint32_t)id + 1, error))
            return false;
    }
    return true;
}

bool tokenizer_read_gguf(tokenizer *parts, const gguf *metadata, bough_error *error) {
    slice kind = gguf_string(gguf_find(metadata, KEY("model")), 0);
    if (!kind.data || slice_is(kind, "none") || slice_is(kind, "no_vocab"))
        return FAIL(error, BOUGH_UNSUPPORTED, "the GGUF file holds no tokenizer");
    bool sentencepiece = slice_is(kind, "llama"), adds_bos = true;
    bool is_bert = slice_is(kind, "bert");
    if (!sentencepiece && !is_bert && !slice_is(kind, "gpt2"))
        return FAIL(error, BOUGH_UNSUPPORTED, KEY("model") " \"%s\" is not supported",
                    printable(kind).text);
    if (sentencepiece)
        use_sentencepiece(parts, metadata);
    else if (is_bert ? !use_wordpiece(parts, metadata, error)
                     : !use_byte_level(parts, metadata, &adds_bos, error))
        return false;
    buffer scratch = {0};
    bool ok = read_tokens(parts, metadata, &scratch, error) &&
              read_roles(parts, metadata, sentencepiece, error);
    buffer_free(&scratch);
    if (!ok) return FAIL_IN(error, "GGUF tokenizer");
    if (is_bert) return read_bert_frame(parts, metadata, error);
    read_frame(parts, metadata, adds_bos);
    return (sentencepiece ? read_scores : read_merges)(&parts->model, metadata, error) ||
           FAIL_IN(error, "GGUF tokenizer");
}
