/* Parses block tags. Several are syntactic sugar: a macro definition is an assignment, and a call
 * block prints a call. */
#include "base/numbers.h"
#include "text/jinja/parser.h"
#include "text/jinja/text.h"

static node *parse_statements(parser *p);

static void expect_close(parser *p, token_kind closer) {
    if (p->now.kind != closer) jinja_unexpected(p, closer == TOKEN_BLOCK_CLOSE ? "'%}'" : "'}}'");
    jinja_advance(p);
}

/* From the end of the opening tag to the name in the tag that ends the body. */
static node *parse_body(parser *p, bool in_loop) {
    jinja_accept(p, ":");
    expect_close(p, TOKEN_BLOCK_CLOSE);
    jinja_nest(p);
    bool outer = p->in_loop;
    p->in_loop = in_loop;
    node *body = parse_statements(p);
    p->in_loop = outer;
    jinja_unnest(p);
    return body;
}

static node *parse_variable(parser *p) {
    node *name = jinja_new_node(p, NODE_NAME, NULL);
    name->constant = jinja_expect_name(p);
    return name;
}

/* A name, or names in brackets. */
static node *parse_target(parser *p) {
    if (!jinja_accept(p, "(")) return parse_variable(p);
    jinja_nest(p);
    node *inner = jinja_parse_tuple(p, parse_target);
    jinja_unnest(p);
    jinja_expect(p, ")");
    return inner;
}

/* The same, or a namespace's member. */
static node *parse_set_target(parser *p) {
    node *target = parse_target(p);
    if (target->kind != NODE_NAME || !jinja_accept(p, ".")) return target;
    node *member = jinja_new_node(p, NODE_ATTRIBUTE, target);
    member->constant = jinja_expect_name(p);
    return member;
}

static node *new_set(parser *p, node *target) {
    node *set = jinja_new_node(p, NODE_SET, NULL);
    set->target = target;
    return set;
}

/* The text of a body in a scope of its own, through any filters that the tag names. */
static node *parse_captured(parser *p, bool starts_with_filter, const char *end) {
    node *capture = jinja_new_node(p, NODE_CAPTURE, NULL), *result = capture;
    if (starts_with_filter) result = jinja_parse_filter(p, result);
    while (jinja_accept(p, "|")) result = jinja_parse_filter(p, result);
    capture->body = parse_body(p, false);
    jinja_expect(p, end);
    return jinja_new_node(p, NODE_SCOPED, result);
}

static node *parse_set(parser *p) {
    node *set = new_set(p, jinja_parse_tuple(p, parse_set_target));
    set->subject = jinja_accept(p, "=") ? jinja_parse_tuple(p, jinja_parse_expression)
                                        : parse_captured(p, false, "endset");
    return set;
}

static node *parse_filter_block(parser *p) {
    return jinja_new_node(p, NODE_PRINT, parse_captured(p, true, "endfilter"));
}

/* transformers uses this tag to find the assistant's text, which it leaves as it is. */
static node *parse_generation(parser *p) {
    return jinja_new_node(p, NODE_PRINT, parse_captured(p, false, "endgeneration"));
}

static node *parse_print(parser *p) {
    node *print = jinja_new_node(p, NODE_PRINT, NULL);
    print->subject = jinja_parse_expression(p);
    return print;
}

static node *parse_if(parser *p) {
    node *choice = jinja_new_node(p, NODE_IF, NULL), **end = &choice->items;
    for (bool tested = true;;) {
        node *branch = jinja_new_node(p, NODE_BRANCH, NULL);
        if (tested) branch->test = jinja_parse_tuple(p, jinja_parse_condition);
        branch->body = parse_body(p, p->in_loop);
        end = jinja_link(end, branch);
        if (!tested) break;
        tested = jinja_accept(p, "elif");
        if (!tested && !jinja_accept(p, "else")) break;
    }
    jinja_expect(p, "endif");
    return choice;
}

static node *parse_for(parser *p) {
    node *each = jinja_new_node(p, NODE_FOR, NULL);
    each->target = jinja_parse_tuple(p, parse_target);
    jinja_expect(p, "in");
    each->subject = jinja_parse_tuple(p, jinja_parse_condition);
    if (jinja_accept(p, "if")) each->test = jinja_parse_expression(p);
    each->recursive = jinja_accept(p, "recursive");
    each->body = parse_body(p, true);
    if (jinja_accept(p, "else")) {
        each->otherwise = jinja_new_node(p, NODE_WITH, NULL);
        each->otherwise->body = parse_body(p, p->in_loop && !each->recursive);
    }
    jinja_expect(p, "endfor");
    return each;
}

static node *parse_with(parser *p) {
    node *with = jinja_new_node(p, NODE_WITH, NULL), **end = &with->items;
    while (p->now.kind != TOKEN_BLOCK_CLOSE) {
        if (with->items) jinja_expect(p, ",");
        node *set = new_set(p, jinja_parse_tuple(p, parse_target));
        jinja_expect(p, "=");
        set->subject = jinja_parse_expression(p);
        end = jinja_link(end, set);
    }
    with->body = parse_body(p, p->in_loop);
    jinja_expect(p, "endwith");
    return with;
}

/* From after the opening bracket. */
static void parse_parameters(parser *p, node *macro) {
    for (node **end = &macro->items; !jinja_accept(p, ")");) {
        if (macro->items) jinja_expect(p, ",");
        node *parameter = new_set(p, parse_variable(p));
        if (jinja_accept(p, "=")) parameter->subject = jinja_parse_expression(p);
        end = jinja_link(end, parameter);
    }
}

static bool has_parameter(parser *p, const node *macro, value name) {
    for (const node *parameter = macro->items; parameter; parameter = parameter->next)
        if (jinja_equal(p->run, parameter->target->constant, name)) return true;
    return false;
}

/* If an inner macro mentions caller, varargs or kwargs, so do the macros around it. */
static void parse_macro_body(parser *p, node *macro, const char *end) {
    node *outer[EXTRA_COUNT];
    memcpy(outer, p->extras, sizeof outer);
    memset(p->extras, 0, sizeof outer);
    macro->body = parse_body(p, false);
    jinja_expect(p, end);
    macro->extras = memset(jinja_allocate(p->run, sizeof outer), 0, sizeof outer);
    for (int i = 0; i < EXTRA_COUNT; i++) {
        if (!p->extras[i]) {
            p->extras[i] = outer[i];
        } else if (!has_parameter(p, macro, p->extras[i]->constant)) {
            macro->extras[i] = jinja_new_node(p, NODE_NAME, NULL);
            macro->extras[i]->constant = p->extras[i]->constant;
        }
    }
}

static node *parse_macro(parser *p) {
    node *set = new_set(p, parse_variable(p));
    node *macro = set->subject = jinja_new_node(p, NODE_MACRO, NULL);
    macro->constant = set->target->constant;
    jinja_expect(p, "(");
    parse_parameters(p, macro);
    parse_macro_body(p, macro, "endmacro");
    return set;
}

static node *parse_call_block(parser *p) {
    node *macro = jinja_new_node(p, NODE_MACRO, NULL);
    node *argument = jinja_new_node(p, NODE_KEYWORD, macro);
    argument->constant = macro->constant = jinja_string(p->run, slice_of("caller"), false);
    if (jinja_accept(p, "(")) parse_parameters(p, macro);
    node *print = parse_print(p), **end = &print->subject->items;
    if (print->subject->kind != NODE_CALL) jinja_fail(p->run, "'call' needs a call");
    while (*end) end = &(*end)->next;
    jinja_link(end, argument);
    parse_macro_body(p, macro, "endcall");
    return print;
}

static node *new_jump(parser *p, node_kind kind, const char *name) {
    if (!p->in_loop) jinja_fail(p->run, "'%s' is not directly in a for loop", name);
    return jinja_new_node(p, kind, NULL);
}

static node *parse_break(parser *p) { return new_jump(p, NODE_BREAK, "break"); }
static node *parse_continue(parser *p) { return new_jump(p, NODE_CONTINUE, "continue"); }

static node *parse_tag(parser *p) {
    static const struct {
        const char *name;
        parse_rule *parse;
    } tags[] = {
        {"if", parse_if},           {"for", parse_for},
        {"set", parse_set},         {"macro", parse_macro},
        {"call", parse_call_block}, {"filter", parse_filter_block},
        {"with", parse_with},       {"generation", parse_generation},
        {"break", parse_break},     {"continue", parse_continue},
        {"print", parse_print},
    };
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (jinja_accept(p, tags[i].name)) return tags[i].parse(p);
    const string *name = jinja_expect_name(p).string;
    jinja_unsupported(p->run, "the tag '%.*s'", SHOWN(name));
}

static bool at_body_end(const parser *p) {
    return jinja_token_is(&p->now, "else") || jinja_token_is(&p->now, "elif") ||
           (p->now.kind == TOKEN_NAME &&
            slice_starts_with(jinja_bytes(p->now.content.string), "end"));
}

static node *new_text(parser *p, value text) {
    node *constant = jinja_new_node(p, NODE_CONSTANT, NULL);
    constant->constant = text;
    return jinja_new_node(p, NODE_PRINT, constant);
}

/* Up to the end of the template, or to the name in a tag that ends a body. */
static node *parse_statements(parser *p) {
    node *first = NULL, **end = &first;
    while (p->now.kind != TOKEN_END) {
        token opener = jinja_advance(p);
        node *statement;
        if (opener.kind == TOKEN_TEXT) {
            if (opener.content.string->length == 0) continue;
            statement = new_text(p, opener.content);
            statement->subject->line = opener.line;
        } else if (opener.kind == TOKEN_PRINT_OPEN) {
            statement = jinja_new_node(p, NODE_PRINT, jinja_parse_tuple(p, jinja_parse_expression));
            expect_close(p, TOKEN_PRINT_CLOSE);
        } else {
            if (at_body_end(p)) break;
            statement = parse_tag(p);
            expect_close(p, TOKEN_BLOCK_CLOSE);
        }
        statement->line = opener.line;
        end = jinja_link(end, statement);
    }
    return first;
}

node *jinja_parse(jinja_run *run, const string *source) {
    parser p = {.run = run, .source = {run, source}};
    jinja_advance(&p);
    jinja_advance(&p);
    node *root = jinja_new_node(&p, NODE_WITH, NULL);
    root->body = parse_statements(&p);
    if (p.now.kind != TOKEN_END) jinja_unexpected(&p, "a tag that starts something");
    return root;
}
