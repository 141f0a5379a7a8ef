/* Serves POST /tokenize and POST /detokenize, in llama-server's formats. */
#include "base/utf8.h"
#include "engine/embeddings/embedder.h"
#include "server/pieces.h"
#include "server/request/field_table.h"
#include "server/request/fields.h"
#include "server/routes.h"

#include <stdlib.h>

static void write_with_piece(buffer *out, const tokenizer *vocabulary, bough_token token) {
    slice piece = tokenizer_piece(vocabulary, token);
    buffer_format(out, "{\"id\":%d,\"piece\":", token);
    if (utf8_valid_length(piece) == piece.length)
        json_write_string(out, piece);
    else
        piece_write_bytes(out, piece);
    buffer_add_byte(out, '}');
}

static const tokenizer *served_vocabulary(const served_model *served) {
    return served->model ? served->model->vocabulary : served->embedder->vocabulary;
}

/* These responses can be far larger than their requests, so they count against the memory limit. */
static bool respond(const api_call *call, buffer *body, bough_error *error) {
    bool ok = http_hold(call->exchange, body->length, error);
    if (ok) http_respond(call->exchange, 200, body);
    buffer_free(body);
    return ok;
}

static bool respond_tokens(const api_call *call, const token_list *tokens, bool with_pieces,
                           bough_error *error) {
    buffer body = {0};
    buffer_add_text(&body, "{\"tokens\":[");
    for (size_t i = 0; i < tokens->count; i++) {
        if (i) buffer_add_byte(&body, ',');
        if (with_pieces)
            write_with_piece(&body, served_vocabulary(call->served), tokens->items[i]);
        else
            buffer_format(&body, "%d", tokens->items[i]);
    }
    buffer_add_text(&body, "]}");
    return respond(call, &body, error);
}

bool route_tokenize(const api_call *call, bough_error *error) {
    const json *content = NULL;
    bool add_special = false, parse_special = true, with_pieces = false;
    if (!field_table_check(call, error) || !field_required(call->body, "content", error) ||
        !field_of_kind(call->body, "content", JSON_STRING, &content, error) ||
        !field_flag(call->body, "add_special_tokens", &add_special, error) ||
        !field_flag(call->body, "add_special", &add_special, error) ||
        !field_flag(call->body, "parse_special", &parse_special, error) ||
        !field_flag(call->body, "with_pieces", &with_pieces, error))
        return false;
    unsigned flags =
        (add_special ? BOUGH_ADD_SPECIAL : 0) | (parse_special ? BOUGH_PARSE_SPECIAL : 0);
    token_list tokens = {0};
    bool ok = tokenizer_encode(served_vocabulary(call->served), json_string(content), NULL, flags,
                               &tokens, error);
    ok = ok && respond_tokens(call, &tokens, with_pieces, error);
    free(tokens.items);
    return ok;
}

bool route_detokenize(const api_call *call, bough_error *error) {
    const bough_model *model = call->served->model;
    const json *ids = NULL;
    token_list tokens = {0};
    slice text;
    char *decoded = NULL;
    bool ok = field_table_check(call, error) && field_required(call->body, "tokens", error) &&
              field_of_kind(call->body, "tokens", JSON_ARRAY, &ids, error) &&
              field_tokens(ids, "tokens", model->info.vocabulary, &tokens, error) &&
              bough_detokenize(model, tokens.items, tokens.count, &decoded, &text.length, error);
    if (ok) {
        buffer body = {0};
        text.data = decoded;
        buffer_add_text(&body, "{\"content\":");
        json_write_string(&body, text);
        buffer_add_byte(&body, '}');
        ok = respond(call, &body, error);
    }
    bough_free(decoded);
    free(tokens.items);
    return ok;
}
