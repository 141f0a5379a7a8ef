#include "text/grammar/characters.h"

#include "base/numbers.h"

/* A partly read character stands for a range of codes. `left` counts the bytes or hex digits that
 * it still lacks. */
enum { BETWEEN, IN_UTF8, AFTER_BACKSLASH, IN_HEX, BEFORE_PAIR, BEFORE_PAIR_U, IN_PAIR_HEX };

/* The state after some code from `low` to `high` from which the run can still end within its
 * maximum length, or -1 if there is none. */
static int64_t follow(const character_rule *rule, const grammar_item *item, uint32_t low,
                      uint32_t high) {
    if (low > high || item->count >= rule->most) return -1;
    const automaton *machine = rule->machine;
    if (!machine) return low >= HIGH_SURROGATE && high <= LAST_SURROGATE ? -1 : 0;
    const automaton_state *state = &machine->states[item->at];
    uint32_t at = state->first_edge, end = at + state->edge_count;
    for (uint32_t limit = end; at < limit;) {
        uint32_t middle = (at + limit) / 2;
        if (machine->edges[middle].codes.high < low)
            at = middle + 1;
        else
            limit = middle;
    }
    for (; at < end && machine->edges[at].codes.low <= high; at++) {
        uint32_t target = machine->edges[at].target;
        if (machine->states[target].shortest < rule->most - item->count) return target;
    }
    return -1;
}

static bool may_end(const character_rule *rule, const grammar_item *item) {
    return rule->machine ? rule->machine->states[item->at].shortest == 0
                         : item->count >= rule->least;
}

static int between(const character_rule *rule, const grammar_item *item) {
    if (rule->quoted) return LEAF_GOES_ON;
    if (!may_end(rule, item)) return LEAF_GOES_ON;
    return LEAF_ENDS | (follow(rule, item, 0, MAX_CODE) >= 0 ? LEAF_GOES_ON : 0);
}

static int take(const character_rule *rule, grammar_item *item, uint32_t code) {
    int64_t target = follow(rule, item, code, code);
    if (target < 0) return 0;
    item->magnitude = 0;
    item->at = (uint32_t)target;
    item->count++;
    return between(rule, item);
}

static int await(const character_rule *rule, const grammar_item *item, uint32_t low,
                 uint32_t high) {
    return follow(rule, item, low, high) < 0 ? 0 : LEAF_GOES_ON;
}

static void enter(grammar_item *item, uint32_t phase, uint32_t left, uint32_t code) {
    item->character.phase = phase;
    item->character.left = left;
    item->character.code = code;
}

/* The codes that are still possible after `left` more units of `bits` bits each. */
static code_range reachable(const grammar_item *item, uint32_t bits) {
    uint32_t shift = bits * item->character.left, low = item->character.code << shift;
    return (code_range){low, low + (1U << shift) - 1};
}

static int await_utf8(const character_rule *rule, const grammar_item *item) {
    code_range codes = reachable(item, 6);
    return await(rule, item, MAX(codes.low, item->character.least), MIN(codes.high, MAX_CODE));
}

static int first_byte(const character_rule *rule, grammar_item *item, uint8_t byte) {
    if (rule->quoted) {
        if (byte == '"') return may_end(rule, item) ? LEAF_ENDS : 0;
        if (byte < ' ') return 0;
        if (byte == '\\') {
            enter(item, AFTER_BACKSLASH, 0, 0);
            return await(rule, item, 0, MAX_CODE);
        }
    }
    if (byte < 0x80) return take(rule, item, byte);
    if (byte < 0xC2 || byte > 0xF4) return 0;
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    uint32_t left = 1U + (byte >= 0xE0) + (byte >= 0xF0);
    enter(item, IN_UTF8, left, byte & (0x3FU >> left));
    item->character.least = least[left];
    return await_utf8(rule, item);
}

static int next_byte(const character_rule *rule, grammar_item *item, uint8_t byte) {
    if ((byte & 0xC0) != 0x80) return 0;
    item->character.code = item->character.code << 6 | (byte & 0x3FU);
    return --item->character.left ? await_utf8(rule, item) : take(rule, item, item->character.code);
}

static int escape(const character_rule *rule, grammar_item *item, uint8_t byte) {
    static const char letters[] = "\"\\/bfnrt", codes[] = "\"\\/\b\f\n\r\t";
    const char *letter = byte ? strchr(letters, byte) : NULL;
    if (letter) return take(rule, item, (uint8_t)codes[letter - letters]);
    enter(item, IN_HEX, 4, 0);
    return byte == 'u' ? LEAF_GOES_ON : 0;
}

/* Between the halves of a surrogate pair, `least` holds the first. */
static int hex(const character_rule *rule, grammar_item *item, uint8_t byte) {
    int digit = hex_digit(byte);
    if (digit < 0) return 0;
    item->character.code = item->character.code << 4 | (uint32_t)digit;
    bool whole = --item->character.left == 0;
    code_range units = reachable(item, 4);
    if (item->character.phase == IN_PAIR_HEX) {
        if (units.high < LOW_SURROGATE || units.low > LAST_SURROGATE) return 0;
        uint32_t low = surrogates_join(item->character.least, MAX(units.low, LOW_SURROGATE));
        uint32_t high = surrogates_join(item->character.least, MIN(units.high, LAST_SURROGATE));
        return whole ? take(rule, item, low) : await(rule, item, low, high);
    }
    if (units.high >= HIGH_SURROGATE && units.low < LOW_SURROGATE &&
        await(rule, item, surrogates_join(MAX(units.low, HIGH_SURROGATE), LOW_SURROGATE),
              surrogates_join(MIN(units.high, LOW_SURROGATE - 1), LAST_SURROGATE))) {
        if (whole) {
            item->character.least = units.low;
            enter(item, BEFORE_PAIR, 4, 0);
        }
        return LEAF_GOES_ON;
    }
    return whole ? take(rule, item, units.low) : await(rule, item, units.low, units.high);
}

int characters_step(const character_rule *rule, grammar_item *item, uint8_t byte) {
    switch (item->character.phase) {
    case BETWEEN: return first_byte(rule, item, byte);
    case IN_UTF8: return next_byte(rule, item, byte);
    case AFTER_BACKSLASH: return escape(rule, item, byte);
    case BEFORE_PAIR: item->character.phase++; return byte == '\\' ? LEAF_GOES_ON : 0;
    case BEFORE_PAIR_U: item->character.phase++; return byte == 'u' ? LEAF_GOES_ON : 0;
    default: return hex(rule, item, byte);
    }
}

int characters_start(const character_rule *rule) { return between(rule, &(grammar_item){0}); }

bool characters_possible(const character_rule *rule) {
    uint32_t shortest = rule->machine ? rule->machine->states[0].shortest : rule->least;
    return shortest != NO_WAY && shortest <= rule->most;
}

bool characters_allow(character_rule rule, slice text) {
    grammar_item item = {0};
    rule.quoted = false;
    int result = characters_start(&rule);
    for (size_t i = 0; i < text.length && result; i++)
        result = characters_step(&rule, &item, (uint8_t)text.data[i]);
    return result & LEAF_ENDS;
}

uint32_t characters_room(const character_rule *rule, const grammar_item *item) {
    uint32_t room = rule->most - item->count;
    if (item->character.phase != BETWEEN) return 0;
    if (!rule->machine) return room;
    bool open = rule->machine->states[item->at].open && room > rule->machine->slack;
    return open ? room - rule->machine->slack : 0;
}
