/* What the parsers of expressions and of statements share. */
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/tree.h"

typedef struct {
    jinja_run *run;
    lexer source;
    token now, next;
    int nesting;
    bool in_loop;
    node *extras[EXTRA_COUNT]; /* those that the current macro has mentioned */
} parser;

/* parser.c */

/* Returns the token that it moves past. */
token jinja_advance(parser *p);
/* Whether the token is this name or symbol. */
bool jinja_token_is(const token *t, const char *text);
bool jinja_accept(parser *p, const char *text);
void jinja_expect(parser *p, const char *text);
value jinja_expect_name(parser *p);
_Noreturn void jinja_unexpected(parser *p, const char *wanted);
/* Every recursive rule calls these two, which limit the depth of nesting. */
void jinja_nest(parser *p);
void jinja_unnest(parser *p);
node *jinja_new_node(parser *p, node_kind kind, node *subject);
/* Links an item at the end of a list, and returns the new end. */
node **jinja_link(node **end, node *item);

/* parse_expression.c */

typedef node *parse_rule(parser *p);

node *jinja_parse_expression(parser *p);
/* An expression without a bare `a if b else c`. */
node *jinja_parse_condition(parser *p);
/* One item, or a tuple of items with commas and no brackets. */
node *jinja_parse_tuple(parser *p, parse_rule *item);
/* One filter, from its name on. */
node *jinja_parse_filter(parser *p, node *subject);
