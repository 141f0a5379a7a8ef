/* Turns a syntax's spellings (see call_spelling) into text for a prompt, and into grammars. */
#pragma once

#include "chat/syntax/syntax.h"
#include "text/jinja/value.h"
#include "text/tokenizer/tokenizer.h"

/* What a layout makes a reply's grammar from. */
struct reply_rules {
    grammar *out;
    const reply_syntax *syntax;
    const tokenizer *vocabulary;
    reply_start start;
    bool may_think, must_call, wants_json;
    grammar_block calls;       /* as many as the request allows, and at least one */
    grammar_block json_answer; /* if the request wants one */
};

/* `name` stands for the spelling's *, and may be NULL if it has none. */
grammar_block spelling_rule(const reply_rules *rules, const char *spelling, const char *name);
/* A call from the end of its name. */
grammar_block spelling_rule_after_name(const reply_rules *rules, const char *name,
                                       const json *schema, bool strict);

/* A spelling that has no name in it, as Bough's own text. */
value spelling_text(jinja_run *run, const reply_syntax *syntax, const char *spelling);
/* A message's text followed by its calls, each a dict of "function". The arguments are a dict, or
 * a string to be shown as it is. Names and arguments keep their plain marks. */
value spelling_with_calls(jinja_run *run, const reply_syntax *syntax, value text,
                          const list *calls);
