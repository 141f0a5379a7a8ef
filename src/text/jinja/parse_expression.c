/* Expressions, with Jinja's precedence: from `if`, `or`, `and`, `not` and comparisons, through
 * + -, ~, * / // % and **, to filters and tests, signs, and subscripts and calls. */
#include "base/numbers.h"
#include "text/jinja/parser.h"
#include "text/jinja/text.h"

static node *new_constant(parser *p, value constant) {
    node *made = jinja_new_node(p, NODE_CONSTANT, NULL);
    made->constant = constant;
    return made;
}

static node *new_named(parser *p, node_kind kind, node *subject) {
    node *made = jinja_new_node(p, kind, subject);
    made->constant = jinja_expect_name(p);
    return made;
}

static bool at_string(const parser *p) {
    return p->now.kind == TOKEN_LITERAL && p->now.content.kind == KIND_STRING;
}

/* Adjacent string literals are concatenated. */
static node *parse_literal(parser *p) {
    node *literal = new_constant(p, p->now.content);
    if (!at_string(p)) {
        jinja_advance(p);
        return literal;
    }
    size_t begin = jinja_begin(p->run);
    while (at_string(p)) jinja_write_string(p->run, jinja_advance(p).content.string);
    literal->constant = jinja_text(jinja_end(p->run, begin));
    return literal;
}

static node *parse_name(parser *p) {
    static const char *const extras[EXTRA_COUNT] = {"caller", "varargs", "kwargs"};
    if (jinja_accept(p, "true") || jinja_accept(p, "True"))
        return new_constant(p, jinja_bool(true));
    if (jinja_accept(p, "false") || jinja_accept(p, "False"))
        return new_constant(p, jinja_bool(false));
    if (jinja_accept(p, "none") || jinja_accept(p, "None")) return new_constant(p, jinja_none());
    node *name = new_named(p, NODE_NAME, NULL);
    for (int i = 0; i < EXTRA_COUNT; i++)
        if (slice_is(jinja_bytes(name->constant.string), extras[i])) p->extras[i] = name;
    return name;
}

/* Items with commas, from after the opening bracket to after the closing one. */
static node *parse_items(parser *p, node_kind kind, parse_rule *item, const char *closer) {
    node *whole = jinja_new_node(p, kind, NULL), **end = &whole->items;
    while (!jinja_token_is(&p->now, closer)) {
        end = jinja_link(end, item(p));
        if (kind == NODE_DICT) {
            jinja_expect(p, ":");
            end = jinja_link(end, item(p));
        }
        if (!jinja_accept(p, ",")) break;
    }
    jinja_expect(p, closer);
    return whole;
}

static node *parse_primary(parser *p) {
    if (p->now.kind == TOKEN_NAME) return parse_name(p);
    if (p->now.kind == TOKEN_LITERAL) return parse_literal(p);
    if (jinja_accept(p, "[")) return parse_items(p, NODE_LIST, jinja_parse_expression, "]");
    if (jinja_accept(p, "{")) return parse_items(p, NODE_DICT, jinja_parse_expression, "}");
    if (!jinja_accept(p, "(")) jinja_unexpected(p, "an expression");
    if (jinja_accept(p, ")")) return jinja_new_node(p, NODE_TUPLE, NULL);
    node *inner = jinja_parse_tuple(p, jinja_parse_expression);
    jinja_expect(p, ")");
    return inner;
}

static node *parse_argument(parser *p) {
    node *argument;
    if (p->now.kind == TOKEN_NAME && jinja_token_is(&p->next, "=")) {
        argument = new_named(p, NODE_KEYWORD, NULL);
    } else if (jinja_token_is(&p->now, "*") || jinja_token_is(&p->now, "**")) {
        argument = jinja_new_node(p, NODE_SPREAD, NULL);
        argument->op = jinja_token_is(&p->now, "*") ? OP_MULTIPLY : OP_POWER;
    } else {
        return jinja_parse_expression(p);
    }
    jinja_advance(p);
    argument->subject = jinja_parse_expression(p);
    return argument;
}

static node *parse_call(parser *p, node *subject) {
    node *called = parse_items(p, NODE_CALL, parse_argument, ")");
    called->subject = subject;
    return called;
}

static node *parse_bound(parser *p) {
    bool absent = jinja_token_is(&p->now, ":") || jinja_token_is(&p->now, "]");
    return absent ? new_constant(p, jinja_none()) : jinja_parse_expression(p);
}

static node *parse_subscript(parser *p, node *subject) {
    node *access = jinja_new_node(p, NODE_ITEM, subject);
    if (jinja_token_is(&p->now, "]")) jinja_unexpected(p, "an expression");
    node **end = jinja_link(&access->items, parse_bound(p));
    if (jinja_accept(p, ":")) {
        access->kind = NODE_SLICE;
        end = jinja_link(end, parse_bound(p));
        jinja_link(end, jinja_accept(p, ":") ? parse_bound(p) : new_constant(p, jinja_none()));
    }
    if (jinja_token_is(&p->now, ",")) jinja_unsupported(p->run, "a comma in a subscript");
    jinja_expect(p, "]");
    return access;
}

static node *parse_dotted(parser *p, node *subject) {
    if (p->now.kind != TOKEN_LITERAL || p->now.content.kind != KIND_INTEGER)
        return new_named(p, NODE_ATTRIBUTE, subject);
    node *access = jinja_new_node(p, NODE_ITEM, subject);
    access->items = parse_literal(p);
    return access;
}

static node *parse_postfix(parser *p, node *subject) {
    for (;;) {
        if (jinja_accept(p, "."))
            subject = parse_dotted(p, subject);
        else if (jinja_accept(p, "["))
            subject = parse_subscript(p, subject);
        else if (jinja_accept(p, "("))
            subject = parse_call(p, subject);
        else
            return subject;
    }
}

/* An unknown filter or test fails only when it is evaluated, because real templates use other
 * engines' filters in branches that are not taken here. */
node *jinja_parse_filter(parser *p, node *subject) {
    node *filter = new_named(p, NODE_FILTER, subject);
    filter->entry = jinja_find_filter(jinja_bytes(filter->constant.string));
    if (jinja_accept(p, "(")) filter->items = parse_call(p, NULL)->items;
    return filter;
}

static bool at_test_argument(const parser *p) {
    const token *t = &p->now;
    if (t->kind == TOKEN_NAME)
        return !jinja_token_is(t, "else") && !jinja_token_is(t, "or") && !jinja_token_is(t, "and");
    return t->kind == TOKEN_LITERAL || jinja_token_is(t, "[") || jinja_token_is(t, "{");
}

static node *parse_test(parser *p, node *subject) {
    bool negated = jinja_accept(p, "not");
    node *test = new_named(p, NODE_TEST, subject);
    test->entry = jinja_find_test(jinja_bytes(test->constant.string));
    if (jinja_accept(p, "("))
        test->items = parse_call(p, NULL)->items;
    else if (at_test_argument(p))
        test->items = parse_postfix(p, parse_primary(p));
    return negated ? jinja_new_node(p, NODE_NOT, test) : test;
}

static node *parse_signed(parser *p) {
    bool minus = jinja_accept(p, "-");
    if (!minus && !jinja_accept(p, "+")) return parse_postfix(p, parse_primary(p));
    jinja_nest(p);
    node *sign = jinja_new_node(p, NODE_SIGN, parse_signed(p));
    sign->op = minus ? OP_SUBTRACT : OP_ADD;
    jinja_unnest(p);
    return sign;
}

static node *parse_filtered(parser *p) {
    node *subject = parse_signed(p);
    for (;;) {
        if (jinja_accept(p, "|"))
            subject = jinja_parse_filter(p, subject);
        else if (jinja_accept(p, "is"))
            subject = parse_test(p, subject);
        else if (jinja_accept(p, "("))
            subject = parse_call(p, subject);
        else
            return subject;
    }
}

/* Whether the token is an operator from `first` to `last`, and which. */
static bool at_operator(const parser *p, operation first, operation last, operation *op) {
    for (*op = first; *op <= last; ++*op)
        if (jinja_token_is(&p->now, jinja_operator_text(*op))) return true;
    return false;
}

/* Operators that bind at least as tightly as `least`. All of them group from the left. */
static node *parse_arithmetic(parser *p, int least) {
    static const int binding[] = {
        [OP_ADD] = 1,    [OP_SUBTRACT] = 1,     [OP_JOIN] = 2,   [OP_MULTIPLY] = 3,
        [OP_DIVIDE] = 3, [OP_FLOOR_DIVIDE] = 3, [OP_MODULO] = 3, [OP_POWER] = 4};
    node *left = parse_filtered(p);
    for (operation op; at_operator(p, OP_ADD, OP_JOIN, &op) && binding[op] >= least;) {
        left = jinja_new_node(p, NODE_ARITHMETIC, left);
        left->op = op;
        jinja_advance(p);
        left->items = parse_arithmetic(p, binding[op] + 1);
    }
    return left;
}

static bool accept_comparison(parser *p, operation *op) {
    if (jinja_token_is(&p->next, "in") && jinja_accept(p, "not"))
        *op = OP_NOT_IN;
    else if (!at_operator(p, OP_EQUAL, OP_IN, op))
        return false;
    jinja_advance(p);
    return true;
}

static node *parse_comparison(parser *p) {
    node *first = parse_arithmetic(p, 1), *operands = NULL, **end = &operands;
    for (operation op; accept_comparison(p, &op);) {
        node *operand = jinja_new_node(p, NODE_OPERAND, parse_arithmetic(p, 1));
        operand->op = op;
        end = jinja_link(end, operand);
    }
    if (!operands) return first;
    node *chain = jinja_new_node(p, NODE_COMPARE, first);
    chain->items = operands;
    return chain;
}

static node *parse_not(parser *p) {
    if (!jinja_accept(p, "not")) return parse_comparison(p);
    jinja_nest(p);
    node *negation = jinja_new_node(p, NODE_NOT, parse_not(p));
    jinja_unnest(p);
    return negation;
}

static node *parse_logic(parser *p, node_kind kind, const char *word, parse_rule *operand) {
    node *left = operand(p);
    while (jinja_accept(p, word)) {
        left = jinja_new_node(p, kind, left);
        left->items = operand(p);
    }
    return left;
}

static node *parse_and(parser *p) { return parse_logic(p, NODE_AND, "and", parse_not); }

node *jinja_parse_condition(parser *p) { return parse_logic(p, NODE_OR, "or", parse_and); }

node *jinja_parse_expression(parser *p) {
    jinja_nest(p);
    node *result = jinja_parse_condition(p);
    while (jinja_accept(p, "if")) {
        node *choice = jinja_new_node(p, NODE_CONDITIONAL, NULL);
        choice->body = result;
        choice->test = jinja_parse_condition(p);
        choice->otherwise = jinja_accept(p, "else") ? jinja_parse_expression(p)
                                                    : new_constant(p, jinja_undefined(NULL));
        result = choice;
    }
    jinja_unnest(p);
    return result;
}

static bool at_tuple_end(const parser *p) {
    return p->now.kind == TOKEN_PRINT_CLOSE || p->now.kind == TOKEN_BLOCK_CLOSE ||
           jinja_token_is(&p->now, ")") || jinja_token_is(&p->now, "in");
}

node *jinja_parse_tuple(parser *p, parse_rule *item) {
    node *first = item(p);
    if (!jinja_token_is(&p->now, ",")) return first;
    node *tuple = jinja_new_node(p, NODE_TUPLE, NULL), **end = jinja_link(&tuple->items, first);
    while (jinja_accept(p, ",") && !at_tuple_end(p)) end = jinja_link(end, item(p));
    return tuple;
}
