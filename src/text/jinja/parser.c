#include "text/jinja/parser.h"

#include "text/jinja/text.h"

#include <stdio.h>

token jinja_advance(parser *p) {
    token passed = p->now;
    p->now = p->next;
    p->next = jinja_next_token(&p->source);
    p->run->line = p->now.line;
    return passed;
}

bool jinja_token_is(const token *t, const char *text) {
    return (t->kind == TOKEN_NAME || t->kind == TOKEN_SYMBOL) &&
           slice_is(jinja_bytes(t->content.string), text);
}

bool jinja_accept(parser *p, const char *text) {
    bool found = jinja_token_is(&p->now, text);
    if (found) jinja_advance(p);
    return found;
}

void jinja_unexpected(parser *p, const char *wanted) {
    if (p->now.kind == TOKEN_END) jinja_fail(p->run, "expected %s, but the template ends", wanted);
    const string *found = jinja_to_string(p->run, p->now.content);
    jinja_fail(p->run, "expected %s, not '%.*s'", wanted, SHOWN(found));
}

void jinja_expect(parser *p, const char *text) {
    if (jinja_accept(p, text)) return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    jinja_unexpected(p, quoted);
}

value jinja_expect_name(parser *p) {
    if (p->now.kind != TOKEN_NAME) jinja_unexpected(p, "a name");
    return jinja_advance(p).content;
}

void jinja_nest(parser *p) {
    if (++p->nesting > JINJA_MAX_NESTING)
        jinja_fail(p->run, "blocks or brackets are nested more than %d deep", JINJA_MAX_NESTING);
}

void jinja_unnest(parser *p) { p->nesting--; }

node *jinja_new_node(parser *p, node_kind kind, node *subject) {
    node *made = jinja_allocate(p->run, sizeof *made);
    *made = (node){.kind = kind, .line = p->now.line, .subject = subject};
    return made;
}

node **jinja_link(node **end, node *item) {
    *end = item;
    return &item->next;
}
