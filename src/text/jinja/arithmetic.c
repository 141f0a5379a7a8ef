#include "text/jinja/operators.h"
#include "text/jinja/text.h"

#include <math.h>

const char *jinja_operator_text(operation op) {
    static const char *const texts[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                        "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
    return texts[op];
}

static void check_fits(jinja_run *run, bool overflowed) {
    if (overflowed) jinja_unsupported(run, "an integer beyond 64 bits");
}

static int64_t whole_power(jinja_run *run, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        jinja_spend(run, 1);
        if (exponent % 2) check_fits(run, __builtin_mul_overflow(result, base, &result));
        if (exponent > 1) check_fits(run, __builtin_mul_overflow(base, base, &base));
    }
    return result;
}

static int64_t whole_arithmetic(jinja_run *run, operation op, int64_t a, int64_t b) {
    int64_t result = 0;
    switch (op) {
    case OP_ADD: check_fits(run, __builtin_add_overflow(a, b, &result)); return result;
    case OP_SUBTRACT: check_fits(run, __builtin_sub_overflow(a, b, &result)); return result;
    case OP_MULTIPLY: check_fits(run, __builtin_mul_overflow(a, b, &result)); return result;
    case OP_POWER: return whole_power(run, a, b);
    default: break;
    }
    if (b == 0) jinja_fail(run, "division by zero");
    if (b == -1) return op == OP_MODULO ? 0 : whole_arithmetic(run, OP_SUBTRACT, 0, a);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0); /* C rounds to zero, Python down */
    return op == OP_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
}

static double real_power(jinja_run *run, double a, double b) {
    double result = pow(a, b);
    if (isfinite(a) && isfinite(b) && !isfinite(result))
        jinja_fail(run, "the power is not a finite real number");
    return result;
}

static double real_arithmetic(jinja_run *run, operation op, double a, double b) {
    if (op == OP_ADD) return a + b;
    if (op == OP_SUBTRACT) return a - b;
    if (op == OP_MULTIPLY) return a * b;
    if (op == OP_POWER) return real_power(run, a, b);
    if (b == 0) jinja_fail(run, "division by zero");
    if (op == OP_DIVIDE) return a / b;
    jinja_spend(run, 100); /* fmod iterates once for each bit between the exponents */
    double rest = fmod(a, b);
    bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
    if (op == OP_MODULO) return rounded_up ? rest + b : copysign(rest, b);
    double quotient = round((a - rest) / b) - rounded_up;
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

static value number_arithmetic(jinja_run *run, operation op, value left, value right) {
    bool whole = jinja_is_whole(left) && jinja_is_whole(right) && op != OP_DIVIDE &&
                 (op != OP_POWER || right.integer >= 0);
    value result =
        whole ? jinja_integer(whole_arithmetic(run, op, left.integer, right.integer))
              : jinja_real(real_arithmetic(run, op, jinja_as_real(left), jinja_as_real(right)));
    return jinja_marked(result, left.plain || right.plain);
}

static value add_strings(jinja_run *run, const string *left, const string *right) {
    if (!left->markup && !right->markup) return jinja_text(jinja_concatenate(run, left, right));
    left = jinja_escape_html(run, left);
    string *sum = jinja_concatenate(run, left, jinja_escape_html(run, right));
    sum->markup = true;
    return jinja_text(sum);
}

static extent extent_of(const list *items) {
    return (extent){(const char *)items->items, items->count * sizeof(value), items->home};
}

static void settle(jinja_run *run, extent items, char *place) {
    if (items.data == place) return;
    jinja_spend_bytes(run, items.size);
    memcpy(place, items.data, items.size);
}

static value add_lists(jinja_run *run, value left, value right) {
    extent first = extent_of(left.list), second = extent_of(right.list);
    list *sum = jinja_new_list(run, 0);
    char *place = jinja_place(run, first, second, 1, &sum->home);
    settle(run, first, place);
    settle(run, second, place + first.size);
    sum->items = (value *)place;
    sum->count = sum->capacity = left.list->count + right.list->count;
    return jinja_marked(jinja_sequence(left.kind, sum), left.plain || right.plain);
}

static bool can_be_added(value v) {
    return v.kind == KIND_STRING || v.kind == KIND_LIST || v.kind == KIND_TUPLE;
}

static value add(jinja_run *run, value left, value right) {
    return left.kind == KIND_STRING ? add_strings(run, left.string, right.string)
                                    : add_lists(run, left, right);
}

/* Repeats by doubling, so that a huge count reaches a limit quickly. */
static value repeat(jinja_run *run, value unit, int64_t times) {
    value result = jinja_slice(run, unit, jinja_none(), jinja_integer(0), jinja_none());
    for (; times > 0; times /= 2) {
        if (times % 2) result = add(run, result, unit);
        if (times > 1) unit = add(run, unit, unit);
    }
    return result;
}

value jinja_arithmetic(jinja_run *run, operation op, value left, value right) {
    if (op == OP_JOIN) {
        const string *first = jinja_to_string(run, left);
        return jinja_text(jinja_concatenate(run, first, jinja_to_string(run, right)));
    }
    if (jinja_is_number(left) && jinja_is_number(right))
        return number_arithmetic(run, op, left, right);
    if (op == OP_ADD && left.kind == right.kind && can_be_added(left)) return add(run, left, right);
    if (op == OP_MULTIPLY && can_be_added(left) && jinja_is_whole(right))
        return repeat(run, left, right.integer);
    if (op == OP_MULTIPLY && can_be_added(right) && jinja_is_whole(left))
        return repeat(run, right, left.integer);
    if (op == OP_MODULO && left.kind == KIND_STRING)
        return jinja_format_percent(run, left.string, right);
    jinja_need_defined(run, left);
    jinja_need_defined(run, right);
    jinja_fail(run, "cannot apply '%s' to %s and %s", jinja_operator_text(op),
               jinja_type_name(left), jinja_type_name(right));
}

value jinja_signed(jinja_run *run, value number, bool negate) {
    jinja_need_defined(run, number);
    if (!jinja_is_number(number)) jinja_fail(run, "%s cannot take a sign", jinja_type_name(number));
    return number_arithmetic(run, OP_MULTIPLY, number, jinja_integer(negate ? -1 : 1));
}

int64_t jinja_truncate(jinja_run *run, value number) {
    if (number.kind != KIND_REAL) return number.integer;
    check_fits(run, !(fabs(number.real) < 0x1p63));
    return (int64_t)number.real;
}
