#include "chat/prompt.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "chat/conversation.h"

typedef struct {
    jinja_template *compiled; /* NULL if the model lacks this variant */
    call_style style;
} variant;

struct chat_template {
    const tokenizer *vocabulary;
    variant usual, with_tools;
};

typedef struct {
    const tokenizer *vocabulary;
    conversation_reader reader;
} inputs;

static void bind_inputs(jinja_run *run, dict *variables, void *context) {
    static const char *const names[ROLE_COUNT] = {[ROLE_BOS] = "bos_token",
                                                  [ROLE_EOS] = "eos_token",
                                                  [ROLE_PAD] = "pad_token",
                                                  [ROLE_UNK] = "unk_token"};
    inputs *given = context;
    for (token_role role = 0; role < ROLE_COUNT; role++) {
        bough_token token = tokenizer_role(given->vocabulary, role);
        if (token < 0) continue;
        slice text = tokenizer_piece(given->vocabulary, token);
        jinja_set_named(run, variables, names[role], jinja_string(run, text, false));
    }
    conversation_bind(run, variables, &given->reader);
}

static bool render(const variant *chosen, const tokenizer *vocabulary, const conversation *turns,
                   jinja_output *out, bough_error *error) {
    inputs given = {vocabulary, {turns, chosen->style}};
    bool ok = jinja_render(chosen->compiled, bind_inputs, &given, out, error);
    json_free(given.reader.parsed);
    return ok;
}

static bool shows_call(const variant *trial, const tokenizer *vocabulary, const json *sample) {
    conversation turns = {json_get(sample, "messages"), json_get(sample, "tools")};
    jinja_output out = {0};
    bough_error ignored;
    bool shown = render(trial, vocabulary, &turns, &out, &ignored) &&
                 strstr(buffer_view(&out.text).data, "Timbuktu");
    jinja_output_free(&out);
    return shown;
}

/* Some templates fail on a past tool call, or leave it out, unless it comes in another style.
 * This takes the first style in which a sample call reaches the prompt. */
static bool choose_style(variant *out, const tokenizer *vocabulary, bough_error *error) {
    static const char text[] =
        "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"find\", "
        "\"description\": \"Finds.\", \"parameters\": {\"type\": \"object\", \"properties\": "
        "{\"city\": {\"type\": \"string\", \"description\": \"A city.\"}}, "
        "\"required\": [\"city\"]}}}], "
        "\"messages\": [{\"role\": \"user\", \"content\": \"Where?\"}, "
        "{\"role\": \"assistant\", \"tool_calls\": [{\"id\": \"call12345\", \"function\": "
        "{\"name\": \"find\", \"arguments\": {\"city\": \"Timbuktu\"}}}]}, "
        "{\"role\": \"tool\", \"tool_call_id\": \"call12345\", \"content\": \"Mali\"}]}";
    static const call_style styles[] = {{false, false}, {true, false}, {false, true}, {true, true}};
    json *sample;
    if (!json_parse(slice_of(text), sizeof text, &sample, error)) return false;
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        if (!shows_call(&(variant){out->compiled, styles[i]}, vocabulary, sample)) continue;
        out->style = styles[i];
        break;
    }
    json_free(sample);
    return true;
}

static bool load_variant(variant *out, const char *source, const char *name,
                         const tokenizer *vocabulary, bough_error *error) {
    if (!source) return true;
    out->compiled = jinja_compile(slice_of(source), error);
    return out->compiled ? choose_style(out, vocabulary, error) : FAIL_IN(error, "%s", name);
}

chat_template *chat_template_load(const text_config *config, const tokenizer *vocabulary,
                                  bough_error *error) {
    if (!config->chat_template && !config->tool_chat_template) {
        error_set(error, BOUGH_NOT_FOUND, "the model has no chat template");
        return NULL;
    }
    chat_template *chat = NEW(chat_template, error);
    if (!chat) return NULL;
    chat->vocabulary = vocabulary;
    if (load_variant(&chat->usual, config->chat_template, "the model's chat template", vocabulary,
                     error) &&
        load_variant(&chat->with_tools, config->tool_chat_template,
                     "the model's chat template for tools", vocabulary, error))
        return chat;
    chat_template_free(chat);
    return NULL;
}

void chat_template_free(chat_template *chat) {
    if (!chat) return;
    jinja_free(chat->usual.compiled);
    jinja_free(chat->with_tools.compiled);
    free(chat);
}

bool chat_render(const chat_template *chat, const conversation *turns, jinja_output *out,
                 bough_error *error) {
    *out = (jinja_output){0};
    if (!conversation_check(turns, error)) return false;
    bool for_tools = json_count(turns->tools) > 0 && chat->with_tools.compiled;
    const variant *chosen = for_tools ? &chat->with_tools : &chat->usual;
    if (!chosen->compiled)
        return FAIL(error, BOUGH_UNSUPPORTED, "the model's only chat template needs tools");
    return render(chosen, chat->vocabulary, turns, out, error);
}

bool chat_prompt(const chat_template *chat, const conversation *turns, token_list *out,
                 bough_error *error) {
    jinja_output prompt;
    bool ok = chat_render(chat, turns, &prompt, error) &&
              tokenizer_encode(chat->vocabulary, buffer_view(&prompt.text),
                               (const uint8_t *)prompt.plain.data, BOUGH_PARSE_SPECIAL, out, error);
    jinja_output_free(&prompt);
    return ok;
}
