/* Loads tokenizer.json, with tokenizer_config.json and special_tokens_map.json. */
#include "text/tokenizer/parts.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "text/tokenizer/scan.h"

enum { MAX_FILE_BYTES = 256 << 20, MAX_TREE_VALUES = 1 << 20 };

/* tokenizer.json: a tree of everything but the model's two long lists, and where those are. */
typedef struct {
    json *root;
    scanner vocab, merges; /* `at` is 0 for one that is missing */
} outline;

static void cut_lists(scanner *in, outline *out, buffer *rest, size_t *copied) {
    buffer key = {0};
    for (size_t i = 0; scan_member(in, i, &key); i++) {
        scanner *list = slice_is(buffer_view(&key), "vocab")    ? &out->vocab
                        : slice_is(buffer_view(&key), "merges") ? &out->merges
                                                                : NULL;
        if (list) *list = *in;
        scan_value(in);
        if (!list) continue;
        buffer_add(rest, in->text.data + *copied, list->at - *copied);
        buffer_add_text(rest, "null");
        *copied = in->at;
    }
    buffer_free(&key);
}

static bool read_outline(slice text, outline *out, bough_error *error) {
    size_t valid = utf8_valid_length(text), copied = 0;
    if (valid < text.length) return FAIL(error, BOUGH_INVALID, "byte %zu is not UTF-8", valid);
    scanner in = {text, text.length - utf8_skip_bom(text).length, false, error};
    buffer key = {0}, rest = {0};
    for (size_t i = 0; scan_member(&in, i, &key); i++) {
        if (slice_is(buffer_view(&key), "model") && scan_peek(&in) == '{')
            cut_lists(&in, out, &rest, &copied);
        else
            scan_value(&in);
    }
    if (!in.failed) buffer_add(&rest, text.data + copied, text.length - copied);
    bool ok = !in.failed && buffer_check(&rest, error) &&
              json_parse(buffer_view(&rest), MAX_TREE_VALUES, &out->root, error);
    buffer_free(&key);
    buffer_free(&rest);
    return ok;
}

/* ---- The model ---- */

static bool read_vocab(token_table *table, scanner in) {
    buffer name = {0};
    for (size_t i = 0; scan_member(&in, i, &name); i++) {
        int64_t id = scan_value(&in);
        in.failed = in.failed || !table_add(table, id, buffer_view(&name), in.error);
    }
    buffer_free(&name);
    return (!in.failed && table_index(table, in.error)) || FAIL_IN(in.error, "vocab");
}

/* "LEFT RIGHT" or ["LEFT", "RIGHT"]. */
static bool read_merge(bpe *model, scanner *in, buffer names[2]) {
    if (scan_peek(in) != '[')
        return scan_string(in, names) && bpe_add_line(model, buffer_view(names), in->error);
    size_t count = 0;
    while (scan_item(in, count)) scan_string(in, &names[count++ % 2]);
    if (in->failed) return false;
    if (count != 2) return FAIL(in->error, BOUGH_INVALID, "merge %zu is not a pair", model->count);
    return bpe_add_pair(model, buffer_view(&names[0]), buffer_view(&names[1]), in->error);
}

static bool read_merges(bpe *model, scanner in) {
    buffer names[2] = {{0}};
    for (size_t i = 0; scan_item(&in, i); i++) in.failed = !read_merge(model, &in, names);
    buffer_free(&names[0]);
    buffer_free(&names[1]);
    return !in.failed || FAIL_IN(in.error, "merges");
}

static bool check_model(const outline *found, const json *model, bough_error *error) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    /* The oldest files give no type. */
    if (json_get(model, "type") && !component_is(model, "BPE"))
        return component_refuse(model, error);
    if (!found->vocab.at || !found->merges.at)
        return FAIL(error, BOUGH_INVALID, "\"%s\" is missing",
                    found->vocab.at ? "merges" : "vocab");
    for (size_t i = 0; i < 2; i++)
        if (json_string(json_get(model, affixes[i])).length)
            return FAIL(error, BOUGH_UNSUPPORTED, "%s is not supported", affixes[i]);
    return json_number(json_get(model, "dropout"), 0) == 0 ||
           FAIL(error, BOUGH_UNSUPPORTED, "dropout is not supported");
}

static bool refuse_unknown(slice name, bough_error *error) {
    return FAIL(error, BOUGH_INVALID, "the unk_token \"%s\" is not in the vocabulary",
                printable(name).text);
}

static bool read_wordpiece(tokenizer *parts, const outline *found, const json *model,
                           bough_error *error) {
    wordpiece *out = &parts->pieces;
    int64_t longest =
        json_integer(json_get(model, "max_input_chars_per_word"), USUAL_WORD_CHARACTERS);
    if (longest < 1 || longest > MAX_WORD_CHARACTERS)
        return FAIL(error, BOUGH_UNSUPPORTED, "max_input_chars_per_word must be from 1 to %d",
                    MAX_WORD_CHARACTERS);
    out->longest_word = (int)longest;
    if (!found->vocab.at) return FAIL(error, BOUGH_INVALID, "\"vocab\" is missing");
    if (!component_literal(model, "continuing_subword_prefix", &out->prefix, error) ||
        !read_vocab(&parts->table, found->vocab))
        return false;
    slice unknown = json_string(json_get(model, "unk_token"));
    out->unknown = table_find(&parts->table, unknown);
    return out->unknown >= 0 || refuse_unknown(unknown, error);
}

static bool read_model(tokenizer *parts, const outline *found, bough_error *error) {
    const json *model = json_get(found->root, "model");
    if (json_get(model, "type") ? component_is(model, "WordPiece")
                                : json_get(model, "max_input_chars_per_word") != NULL)
        return read_wordpiece(parts, found, model, error);
    if (!check_model(found, model, error) || !read_vocab(&parts->table, found->vocab) ||
        !read_merges(&parts->model, found->merges))
        return false;
    parts->model.fuse_unknown = json_flag(json_get(model, "fuse_unk"), false);
    parts->model.byte_fallback = json_flag(json_get(model, "byte_fallback"), false);
    parts->model.ignore_merges = json_flag(json_get(model, "ignore_merges"), false);
    slice unknown = json_string(json_get(model, "unk_token"));
    parts->model.unknown = table_find(&parts->table, unknown);
    /* A byte-level file may name an unknown token that it lacks, since it never needs one. */
    if (unknown.length && parts->model.unknown < 0 && !parts->splitting.has_byte_level)
        return refuse_unknown(unknown, error);
    return true;
}

/* ---- Added tokens ---- */

/* `id` counts only for a token that the vocabulary lacks. */
static bool read_added(tokenizer *parts, const json *entry, int64_t id, bough_error *error) {
    if (json_kind_of(json_get(entry, "content")) != JSON_STRING)
        return FAIL(error, BOUGH_INVALID, "an added token has no content");
    slice text = json_string(json_get(entry, "content"));
    if (text.length == 0) return true;
    bough_token known = table_find(&parts->table, text);
    if (known >= 0) id = known;
    bool is_named = slice_equal(table_name(&parts->table, id), text);
    if (is_named && table_has_flag(&parts->table, id, TOKEN_ADDED)) return true;
    if (!is_named && !table_add(&parts->table, id, text, error)) return false;
    added_token token = {
        .text = text,
        .id = (bough_token)id,
        .control = json_flag(json_get(entry, "special"), false),
        .single_word = json_flag(json_get(entry, "single_word"), false),
        .lstrip = json_flag(json_get(entry, "lstrip"), false),
        .rstrip = json_flag(json_get(entry, "rstrip"), false),
    };
    bool normalized = json_flag(json_get(entry, "normalized"), !token.control);
    return tokenizer_add_token(parts, token, normalized, error);
}

static bool read_added_list(tokenizer *parts, const json *list, bough_error *error) {
    if (list && json_kind_of(list) != JSON_ARRAY)
        return FAIL(error, BOUGH_INVALID, "added_tokens is %s", json_kind_name(list));
    for (size_t i = 0; i < json_count(list); i++) {
        const json *entry = json_at(list, i);
        if (!read_added(parts, entry, json_integer(json_get(entry, "id"), -1), error)) return false;
    }
    return true;
}

/* tokenizer_config.json may list more added tokens. Where it disagrees with tokenizer.json, the
 * latter wins. */
static bool read_added_map(tokenizer *parts, const json *map, bough_error *error) {
    for (json_member member = {0}; json_next(map, &member);) {
        char *end;
        int64_t id = strtoll(member.key, &end, 10);
        if (*end || end == member.key) id = -1;
        slice name = table_name(&parts->table, id);
        if (name.length && !slice_equal(name, json_string(json_get(member.value, "content"))))
            continue;
        if (!read_added(parts, member.value, id, error)) return false;
    }
    return true;
}

/* ---- The post-processor ---- */

static bool add_id_to_frame(tokenizer *parts, const json *value, bough_error *error) {
    int64_t id = json_integer(value, -1);
    if (!table_name(&parts->table, id).length)
        return FAIL(error, BOUGH_INVALID, "the template has an id that is no token's");
    if (parts->frame_count == MAX_FRAME_TOKENS)
        return FAIL(error, BOUGH_UNSUPPORTED, "the template adds more than %d tokens",
                    MAX_FRAME_TOKENS);
    parts->frame[parts->frame_count++] = (bough_token)id;
    return true;
}

static bool add_to_frame(tokenizer *parts, const json *ids, bough_error *error) {
    if (json_kind_of(ids) != JSON_ARRAY)
        return FAIL(error, BOUGH_INVALID, "the template names a token that it does not define");
    for (size_t i = 0; i < json_count(ids); i++)
        if (!add_id_to_frame(parts, json_at(ids, i), error)) return false;
    return true;
}

/* Each of its two tokens is [NAME, ID]. */
static bool read_bert_frame(tokenizer *parts, const json *component, bough_error *error) {
    parts->frame_before = 1;
    return add_id_to_frame(parts, json_at(json_get(component, "cls"), 1), error) &&
           add_id_to_frame(parts, json_at(json_get(component, "sep"), 1), error);
}

static bool read_processor(void *context, const json *component, bough_error *error) {
    tokenizer *parts = context;
    if (component_is(component, "ByteLevel")) return true; /* it only moves offsets */
    if (component_is(component, "BertProcessing") && !parts->frame_count)
        return read_bert_frame(parts, component, error);
    if (!component_is(component, "TemplateProcessing")) return component_refuse(component, error);
    if (parts->frame_count)
        return FAIL(error, BOUGH_UNSUPPORTED, "a second TemplateProcessing is not supported");
    const json *items = json_get(component, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_count(items); i++) {
        if (json_get(json_at(items, i), "Sequence")) {
            parts->frame_before = parts->frame_count;
            texts++;
            continue;
        }
        slice name = json_string(json_get(json_get(json_at(items, i), "SpecialToken"), "id"));
        const json *special = json_get(json_get(component, "special_tokens"), name.data);
        if (!add_to_frame(parts, json_get(special, "ids"), error)) return false;
    }
    return texts == 1 || FAIL(error, BOUGH_UNSUPPORTED, "the template must hold the text once");
}

/* ---- The files ---- */

static bool read_stages(tokenizer *parts, const outline *found, bough_error *error) {
    const json *root = found->root;
    return normalizer_read(&parts->normalizing, json_get(root, "normalizer"), error) &&
           splitter_read(&parts->splitting, json_get(root, "pre_tokenizer"), error) &&
           (read_model(parts, found, error) || FAIL_IN(error, "model")) &&
           decoder_read(&parts->decoding, json_get(root, "decoder"), error) &&
           tokenizer_set_pieces(parts, error) &&
           read_added_list(parts, json_get(root, "added_tokens"), error) &&
           (component_each(json_get(root, "post_processor"), "processors", read_processor, parts,
                           error) ||
            FAIL_IN(error, "post_processor"));
}

static bool read_main_file(tokenizer *parts, const char *folder, bough_error *error) {
    char *path = memory_format(error, "%s/tokenizer.json", folder);
    buffer text = {0};
    outline found = {0};
    bool ok =
        path && file_read_all(path, MAX_FILE_BYTES, &text, error) &&
        ((read_outline(buffer_view(&text), &found, error) && read_stages(parts, &found, error)) ||
         FAIL_IN(error, "%s", path));
    json_free(found.root);
    buffer_free(&text);
    free(path);
    return ok;
}

static bool load_if_there(const char *folder, const char *name, json **out, bough_error *error) {
    char *path = memory_format(error, "%s/%s", folder, name);
    bool ok = path && (!path_is_file(path) || json_load(path, out, error));
    free(path);
    return ok;
}

/* `value` is a token's text, or an object with that as its content. */
static bough_token find_role(const token_table *table, const json *value) {
    slice name =
        json_string(json_kind_of(value) == JSON_OBJECT ? json_get(value, "content") : value);
    for (bough_token id = 0; name.length && (size_t)id < table->count; id++)
        if (slice_equal(table_name(table, id), name)) return id;
    return -1;
}

/* As in transformers, special_tokens_map.json overrides only a config that is too old to have
 * added_tokens_decoder. */
static void read_roles(tokenizer *parts, const json *config, const json *map) {
    static const char *const keys[ROLE_COUNT] = {"bos_token", "eos_token", "pad_token",
                                                 "unk_token"};
    bool config_leads = json_get(config, "added_tokens_decoder") != NULL;
    for (int role = 0; role < ROLE_COUNT; role++) {
        const json *first = json_get(config_leads ? config : map, keys[role]);
        const json *second = json_get(config_leads ? map : config, keys[role]);
        parts->roles[role] = find_role(&parts->table, first ? first : second);
    }
}

/* sentence-transformers may lowercase a text before a cased tokenizer sees it. */
static bool read_lowering(tokenizer *parts, const char *folder, bough_error *error) {
    json *config = NULL;
    bool ok = load_if_there(folder, "sentence_bert_config.json", &config, error) &&
              (!json_flag(json_get(config, "do_lower_case"), false) ||
               normalizer_add_bert(&parts->normalizing, CHANGE_LOWERCASE, error));
    json_free(config);
    return ok;
}

bool tokenizer_read_folder(tokenizer *parts, const char *folder, bough_error *error) {
    json *config = NULL, *map = NULL;
    bool ok = read_main_file(parts, folder, error) &&
              (!parts->pieces.longest_word || read_lowering(parts, folder, error)) &&
              load_if_there(folder, "tokenizer_config.json", &config, error) &&
              load_if_there(folder, "special_tokens_map.json", &map, error) &&
              (read_added_map(parts, json_get(config, "added_tokens_decoder"), error) ||
               FAIL_IN(error, "%s/tokenizer_config.json", folder));
    if (ok) read_roles(parts, config, map);
    json_free(config);
    json_free(map);
    return ok;
}
