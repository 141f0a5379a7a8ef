#include "chat/template/prompt.h"

#include "base/memory.h"
#include "chat/template/template.h"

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

static bool run_template(const variant *chosen, const conversation *turns, jinja_output *out,
                         bough_error *error) {
    const adaptation *changes = &turns->changes;
    inputs given = {.vocabulary = chosen->vocabulary,
                    .reader = {.turns = turns, .style = chosen->style}};
    if (changes->tools.calls == CALLS_AS_TEXT)
        given.reader.style.text_arguments = given.reader.style.null_content = false;
    size_t count = json_count(turns->messages) - (changes->last == LAST_OMITTED);
    bool ok = history_order(&given.reader.order, turns->messages, count,
                            changes->fit >= FIT_ALTERNATING, error) &&
              jinja_render(chosen->compiled, bind_inputs, &given, out, error);
    free(given.reader.order.entries);
    json_free(given.reader.parsed);
    return ok;
}

bool variant_render(const variant *chosen, const conversation *turns, jinja_output *out,
                    bough_error *error) {
    if (!run_template(chosen, turns, out, error)) return false;
    if (turns->changes.late_system == LATE_SYSTEM_RELABELLED && !adapt_relabel(out))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "the template has no place for a later system message");
    if (!buffer_check(&out->text, error) || !buffer_check(&out->plain, error)) return false;
    const tool_habits *tools = &turns->changes.tools;
    if (tools->calls == CALLS_AFTER_MOVED_TEXT && !adapt_move_text(out, tools->syntax))
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "the template has no place for the text before a call");
    if (!buffer_check(&out->text, error) || !buffer_check(&out->plain, error)) return false;
    return turns->changes.last != LAST_CONTINUED || adapt_cut(out) ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "the template leaves out the assistant's last message, so it cannot be continued");
}

static bool load_variant(variant *out, const char *source, const char *name,
                         const tokenizer *vocabulary, bough_error *error) {
    if (!source) return true;
    *out = (variant){jinja_compile(slice_of(source), error), vocabulary};
    return out->compiled ? variant_probe(out, source, error) : FAIL_IN(error, "%s", name);
}

chat_template *chat_template_load(const text_config *config, const tokenizer *vocabulary,
                                  bough_error *error) {
    if (!config->chat_template && !config->tool_chat_template) {
        error_set(error, BOUGH_NOT_FOUND, "the model has no chat template");
        return NULL;
    }
    chat_template *chat = jinja_check_clock(error) ? NEW(chat_template, error) : NULL;
    if (!chat) return NULL;
    chat->vocabulary = vocabulary;
    chat->thinks_only_if_asked = config->thinks_only_if_asked;
    if (load_variant(&chat->usual, config->chat_template, "the model's chat template", vocabulary,
                     error) &&
        load_variant(&chat->with_tools, config->tool_chat_template,
                     "the model's chat template for tools", vocabulary, error))
        return chat;
    chat_template_free(chat);
    return NULL;
}

bool chat_template_thinks(const chat_template *chat) { return chat->usual.thinks; }

const reply_syntax *chat_template_syntax(const chat_template *chat, bool *native) {
    const variant *chosen = chat->with_tools.compiled ? &chat->with_tools : &chat->usual;
    *native = chosen->has_syntax;
    return chosen->tools.syntax;
}

void chat_template_free(chat_template *chat) {
    if (!chat) return;
    jinja_free(chat->usual.compiled);
    jinja_free(chat->with_tools.compiled);
    free(chat);
}

const variant *variant_for(const chat_template *chat, const conversation *turns,
                           bough_error *error) {
    if (!conversation_check(turns, error)) return NULL;
    if (json_count(turns->tools) > 0 && chat->with_tools.compiled) return &chat->with_tools;
    if (chat->usual.compiled) return &chat->usual;
    error_set(error, BOUGH_UNSUPPORTED, "the model's only chat template needs tools");
    return NULL;
}

bool chat_render(const chat_template *chat, const conversation *turns, jinja_output *out,
                 bough_error *error) {
    *out = (jinja_output){0};
    const variant *chosen = variant_for(chat, turns, error);
    return chosen && variant_render(chosen, turns, out, error);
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
