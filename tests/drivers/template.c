/* template MODEL < cases > results, a JSON object on each line.
 *
 * A case with "messages" (and perhaps "tools", "variables", "template", "tool_template", "encode")
 * goes through the chat layer, with the model's tokenizer and by default its templates. Any other
 * renders "template" alone, with "variables" marked plain. A result has "text", "plain" (ranges of
 * bytes) and perhaps "tokens"; or "status" and "error". It all runs on a 512 KiB stack. */
#include "base/memory.h"
#include "chat/template/prompt.h"
#include "models/registry.h"
#include "text/jinja/value.h"

#include <pthread.h>
#include <stdio.h>

typedef struct {
    const text_config *config;
    const tokenizer *vocabulary;
} model_text;

static void bind_variables(jinja_run *run, dict *variables, void *context) {
    for (json_member m = {0}; json_next(context, &m);)
        jinja_set_named(run, variables, m.key, jinja_from_json(run, m.value, true));
}

static bool render_alone(const json *request, jinja_output *out, bough_error *error) {
    jinja_template *compiled = jinja_compile(json_string(json_get(request, "template")), error);
    bool ok = compiled && jinja_render(compiled, bind_variables,
                                       (void *)json_get(request, "variables"), out, error);
    jinja_free(compiled);
    return ok;
}

static void override(const json *request, const char *key, const char **source) {
    const json *given = json_get(request, key);
    if (given) *source = json_kind_of(given) == JSON_STRING ? json_string(given).data : NULL;
}

static bool render_chat(const model_text *model, const json *request, jinja_output *out,
                        token_list *tokens, bough_error *error) {
    text_config config = *model->config;
    override(request, "template", &config.chat_template);
    override(request, "tool_template", &config.tool_chat_template);
    conversation turns = {json_get(request, "messages"), json_get(request, "tools"),
                          json_get(request, "variables")};
    chat_template *chat = chat_template_load(&config, model->vocabulary, error);
    bool ok = chat && chat_render(chat, &turns, out, error) &&
              (!json_get(request, "encode") || chat_prompt(chat, &turns, tokens, error));
    chat_template_free(chat);
    return ok;
}

static void write_result(buffer *line, const jinja_output *out, const token_list *tokens) {
    buffer_add_text(line, "{\"text\":");
    json_write_string(line, buffer_view(&out->text));
    buffer_add_text(line, ",\"plain\":[");
    const char *marks = out->plain.data, *comma = "";
    for (size_t at = 0; at < out->plain.length; at++) {
        size_t from = at;
        while (at < out->plain.length && marks[at]) at++;
        if (at == from) continue;
        buffer_format(line, "%s[%zu,%zu]", comma, from, at);
        comma = ",";
    }
    buffer_add_text(line, "],\"tokens\":[");
    for (size_t i = 0; i < tokens->count; i++)
        buffer_format(line, "%s%d", i ? "," : "", tokens->items[i]);
    buffer_add_text(line, "]}");
}

static void answer(const model_text *model, slice text) {
    json *request;
    jinja_output out = {0};
    token_list tokens = {0};
    buffer line = {0};
    bough_error error;
    if (json_parse(text, SIZE_MAX, &request, &error) &&
        (json_get(request, "messages") ? render_chat(model, request, &out, &tokens, &error)
                                       : render_alone(request, &out, &error))) {
        write_result(&line, &out, &tokens);
    } else {
        buffer_format(&line, "{\"status\":%d,\"error\":", error.status);
        json_write_string(&line, slice_of(error.message));
        buffer_add_byte(&line, '}');
    }
    puts(buffer_view(&line).data);
    fflush(stdout);
    buffer_free(&line);
    free(tokens.items);
    jinja_output_free(&out);
    json_free(request);
}

static void *answer_all(void *model) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;)
        answer(model, (slice){line, (size_t)length});
    free(line);
    return NULL;
}

static bool run_on_small_stack(model_text *model, bough_error *error) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    bool ok = pthread_attr_setstacksize(&attributes, 512 << 10) == 0 &&
              pthread_create(&thread, &attributes, answer_all, model) == 0 &&
              pthread_join(thread, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return ok || FAIL(error, BOUGH_IO, "cannot run a thread");
}

int main(int count, char **arguments) {
    bough_error error = {BOUGH_INVALID, "usage: template MODEL"};
    checkpoint *files = count == 2 ? checkpoint_open(&FAMILIES, arguments[1], NULL, &error) : NULL;
    tokenizer *vocabulary = files ? tokenizer_load(files, &error) : NULL;
    bool ok = vocabulary &&
              run_on_small_stack(&(model_text){checkpoint_text_config(files), vocabulary}, &error);
    if (!ok) fprintf(stderr, "%s\n", error.message);
    if (vocabulary) tokenizer_free(vocabulary);
    if (files) checkpoint_close(files);
    return !ok;
}
