/* checkpoint PATH [QUANT [DUMP]]: prints what the model's files say, as JSON, and writes its
 * tensors' bytes to the file DUMP in the order printed. A QUANT of "-" means "as stored". */
#include "checkpoint/checkpoint.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "models/registry.h"

#include <inttypes.h>
#include <stdio.h>

/* Odd, so that reads start in the middle of heads. */
enum { ROWS_AT_ONCE = 19 };

static void describe_config(const model_config *c, buffer *out) {
    buffer_format(out,
                  "\"architecture\":\"%s\",\"layers\":%d,\"hidden\":%d,\"feed_forward\":%d,"
                  "\"heads\":%d,\"kv_heads\":%d,\"head_size\":%d,\"vocabulary\":%d,\"context\":%d,"
                  "\"norm_epsilon\":%.9g,\"rope_scale\":%.9g,\"frequencies\":[",
                  c->architecture, c->layers, c->hidden, c->feed_forward, c->heads, c->kv_heads,
                  c->head_size, c->vocabulary, c->context, c->norm_epsilon, c->rope.scale);
    for (int j = 0; j < c->rope.dimensions / 2; j++)
        buffer_format(out, "%s%.9g", j ? "," : "", c->rope.frequency[j]);
    buffer_add_text(out, "],");
}

static void describe_design(const model_config *c, buffer *out) {
    const recurrent_config *r = &c->recurrent;
    const expert_config *e = &c->experts;
    buffer_add_text(out, "\"layer_kinds\":\"");
    for (int i = 0; i < c->layers; i++) buffer_add_byte(out, "ASR"[c->layer_kinds[i]]);
    buffer_format(out,
                  "\",\"window\":%d,\"recurrent\":[%d,%d,%d,%d,%d],\"experts\":[%d,%d,%d,%d],"
                  "\"post_norm_epsilon\":%g,\"logit_scale\":%g,\"logit_cap\":%g,",
                  c->window, r->key_heads, r->value_heads, r->key_size, r->value_size,
                  r->conv_width, e->count, e->used, e->width, e->shared_width, c->post_norm_epsilon,
                  c->logit_scale, c->logit_cap);
}

static void describe_template(const char *key, const char *text, buffer *out) {
    if (!text) return;
    buffer_format(out, "\"%s\":", key);
    json_write_string(out, slice_of(text));
    buffer_add_byte(out, ',');
}

static void describe_text(const text_config *text, buffer *out) {
    const bough_sampling *s = &text->sampling;
    describe_template("chat_template", text->chat_template, out);
    describe_template("tool_chat_template", text->tool_chat_template, out);
    buffer_format(out,
                  "\"sampling\":{\"temperature\":%g,\"top_k\":%d,\"top_p\":%g,\"min_p\":%g,"
                  "\"repeat_penalty\":%g,\"repeat_last_n\":%d},\"stop_tokens\":[",
                  s->temperature, s->top_k, s->top_p, s->min_p, s->repeat_penalty,
                  s->repeat_last_n);
    for (int i = 0; i < text->stop_count; i++)
        buffer_format(out, "%s%d", i ? "," : "", text->stop_tokens[i]);
    buffer_add_text(out, "],");
}

static bool dump_tensor(const tensor *weights, FILE *dump, bough_error *error) {
    size_t row_bytes = type_bytes(weights->type, (size_t)weights->columns);
    void *rows = memory_array((size_t)MIN(weights->rows, ROWS_AT_ONCE), row_bytes, error);
    bool ok = rows != NULL;
    for (int64_t first = 0; ok && first < weights->rows; first += ROWS_AT_ONCE) {
        int64_t count = MIN(weights->rows - first, ROWS_AT_ONCE);
        ok = tensor_read(weights, first, count, rows, error) &&
             (fwrite(rows, row_bytes, (size_t)count, dump) == (size_t)count ||
              FAIL_SYSTEM(error, "cannot write the dump"));
    }
    free(rows);
    return ok;
}

static bool describe(const checkpoint *files, FILE *dump, buffer *out, bough_error *error) {
    buffer_add_byte(out, '{');
    describe_config(checkpoint_config(files), out);
    describe_design(checkpoint_config(files), out);
    describe_text(checkpoint_text_config(files), out);
    buffer_add_text(out, "\"tensors\":{");
    for (size_t i = 0; i < checkpoint_tensor_count(files); i++) {
        const tensor *weights = checkpoint_tensor(files, i);
        INVARIANT(checkpoint_find(files, weights->name) == weights);
        buffer_format(out, "%s\"%s\":[\"%s\",%" PRId64 ",%" PRId64 "]", i ? "," : "", weights->name,
                      TYPE_INFO[weights->type].name, weights->rows, weights->columns);
        if (dump && !dump_tensor(weights, dump, error)) return false;
    }
    buffer_add_text(out, "}}");
    return buffer_check(out, error);
}

int main(int count, char **arguments) {
    if (count < 2) return 2;
    FILE *dump = count > 3 ? fopen(arguments[3], "wb") : NULL;
    if (count > 3 && !dump) return 2;
    const char *quant = count > 2 && strcmp(arguments[2], "-") != 0 ? arguments[2] : NULL;
    bough_error error;
    buffer out = {0};
    checkpoint *files = checkpoint_open(&FAMILIES, arguments[1], quant, &error);
    bool ok = files && describe(files, dump, &out, &error);
    puts(ok ? out.data : error.message);
    buffer_free(&out);
    checkpoint_close(files);
    if (dump) fclose(dump);
    return ok ? 0 : 3; /* the sanitizers exit with 1 */
}
