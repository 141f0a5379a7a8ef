/* The list of reply syntaxes. */
#include "base/numbers.h"
#include "chat/syntax/syntax.h"

extern const reply_syntax HERMES_SYNTAX, XML_SYNTAX, MUSE_GLIMMER_SYNTAX, GRANITE_SYNTAX,
    GRANITE_31_SYNTAX, LLAMA3_SYNTAX, MISTRAL_SYNTAX, MISTRAL_ID_SYNTAX, MISTRAL_LIST_SYNTAX,
    DEEPSEEK_R1_SYNTAX, DEEPSEEK_V31_SYNTAX, DEEPSEEK_V32_SYNTAX, DEEPSEEK_V4_SYNTAX;

const reply_syntax *const DEFAULT_SYNTAX = &HERMES_SYNTAX;

const reply_syntax *const SYNTAXES[] = {
    &HERMES_SYNTAX,       &XML_SYNTAX,         &MUSE_GLIMMER_SYNTAX, &GRANITE_SYNTAX,
    &GRANITE_31_SYNTAX,   &LLAMA3_SYNTAX,      &MISTRAL_SYNTAX,      &MISTRAL_ID_SYNTAX,
    &MISTRAL_LIST_SYNTAX, &DEEPSEEK_R1_SYNTAX, &DEEPSEEK_V31_SYNTAX, &DEEPSEEK_V32_SYNTAX,
    &DEEPSEEK_V4_SYNTAX};
const size_t SYNTAX_COUNT = COUNT_OF(SYNTAXES);

/* Whether the text holds the words once its white space is taken out. */
static bool holds(const char *text, const char *words) {
    for (; words && (text = strchr(text, *words)); text++) {
        const char *at = text, *wanted = words;
        for (; *wanted && *at == *wanted; wanted++) at += 1 + strspn(at + 1, WHITE_SPACE);
        if (!*wanted) return true;
    }
    return false;
}

const reply_syntax *syntax_of_call(const char *history) {
    for (size_t i = 0; i < SYNTAX_COUNT; i++)
        if (holds(history, SYNTAXES[i]->sample_call)) return SYNTAXES[i];
    return NULL;
}

const reply_syntax *syntax_requested(const char *prompt) {
    for (size_t i = 0; i < SYNTAX_COUNT; i++)
        if (holds(prompt, SYNTAXES[i]->request)) return SYNTAXES[i];
    return NULL;
}
