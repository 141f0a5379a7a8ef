#include "text/grammar/nodes.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdio.h>

/* Keeps the first failure only. */
#define GRAMMAR_FAIL(self, ...) (!grammar_failed(self) && FAIL(&(self)->error, __VA_ARGS__))

bool grammar_spend(grammar *self, size_t steps) {
    self->work_left -= (long)steps;
    if (self->work_left < 0)
        return GRAMMAR_FAIL(self, BOUGH_UNSUPPORTED,
                            "the schema is too complex: compiling it takes more than %d steps",
                            MAX_GRAMMAR_WORK);
    return !grammar_failed(self);
}

static bool has_room(grammar *self, size_t parts, size_t bytes) {
    if (self->node_count + self->child_count + parts > MAX_GRAMMAR_PARTS)
        return GRAMMAR_FAIL(self, BOUGH_UNSUPPORTED,
                            "the schema is too large: its grammar has more than %d parts",
                            MAX_GRAMMAR_PARTS);
    if (self->bytes.length + bytes > MAX_GRAMMAR_BYTES)
        return GRAMMAR_FAIL(self, BOUGH_UNSUPPORTED,
                            "the schema is too large: its grammar has more than %d MiB of text",
                            MAX_GRAMMAR_BYTES >> 20);
    return !grammar_failed(self);
}

static grammar_block add_node(grammar *self, grammar_node node) {
    if (!has_room(self, 1, 0) ||
        !GROW(self->nodes, self->node_capacity, self->node_count + 1, &self->error))
        return GRAMMAR_NOTHING;
    self->nodes[self->node_count] = node;
    return (grammar_block)self->node_count++;
}

static grammar_block add_parent(grammar *self, grammar_node node, const grammar_block *children,
                                size_t count) {
    if (!has_room(self, count, 0) ||
        !GROW(self->children, self->child_capacity, self->child_count + count, &self->error))
        return GRAMMAR_NOTHING;
    node.first = (uint32_t)self->child_count;
    node.count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) self->children[self->child_count++] = children[i];
    return add_node(self, node);
}

grammar *grammar_new(bough_error *error) {
    grammar *self = NEW(grammar, error);
    if (!self) return NULL;
    atomic_init(&self->references, 1);
    self->work_left = MAX_GRAMMAR_WORK;
    add_node(self, (grammar_node){NODE_CHOICE});   /* GRAMMAR_NOTHING */
    add_node(self, (grammar_node){NODE_SEQUENCE}); /* GRAMMAR_EMPTY */
    return self;
}

grammar *grammar_keep(const grammar *self) {
    grammar *kept = (grammar *)self;
    atomic_fetch_add(&kept->references, 1);
    return kept;
}

void bough_grammar_free(bough_grammar *self) {
    if (!self || atomic_fetch_sub(&self->references, 1) > 1) return;
    for (size_t i = 0; i < self->automaton_count; i++) {
        free(self->automata[i].key);
        automaton_free(self->automata[i].machine);
    }
    free(self->automata);
    free(self->numbers);
    free(self->children);
    free(self->nodes);
    buffer_free(&self->bytes);
    free(self);
}

size_t grammar_weight(const grammar *self) {
    size_t bytes = self->node_count * sizeof *self->nodes +
                   self->child_count * sizeof *self->children +
                   self->number_count * sizeof *self->numbers + self->bytes.length;
    for (size_t i = 0; i < self->automaton_count; i++) {
        const automaton *machine = self->automata[i].machine;
        bytes += sizeof *self->automata + self->automata[i].key_length;
        if (machine)
            bytes += machine->state_count * sizeof *machine->states +
                     machine->edge_count * sizeof *machine->edges;
    }
    return bytes;
}

bool grammar_check(const grammar *self, bough_error *error) {
    if (grammar_failed(self)) *error = self->error;
    return !grammar_failed(self);
}

bool grammar_finish(grammar *self, grammar_block root, bough_error *error) {
    if (!grammar_check(self, error) || !grammar_find_possible(self, error)) return false;
    if (!self->nodes[root].possible)
        return FAIL(error, BOUGH_INVALID, "no value satisfies the schema");
    if (!grammar_check_width(self, root, error)) return false;
    self->root = root;
    return true;
}

/* ---- Blocks ---- */

grammar_block grammar_text(grammar *self, slice text) {
    if (!text.length) return GRAMMAR_EMPTY;
    if (!has_room(self, 0, text.length)) return GRAMMAR_NOTHING;
    grammar_node node = {NODE_TEXT, .first = (uint32_t)self->bytes.length,
                         .count = (uint32_t)text.length};
    buffer_add(&self->bytes, text.data, text.length);
    return buffer_check(&self->bytes, &self->error) ? add_node(self, node) : GRAMMAR_NOTHING;
}

grammar_block grammar_token(grammar *self, bough_token token) {
    return token < 0 ? GRAMMAR_NOTHING : add_node(self, (grammar_node){NODE_TOKEN, .token = token});
}

grammar_block grammar_sequence(grammar *self, const grammar_block *blocks, size_t count) {
    return count == 1 ? blocks[0] : add_parent(self, (grammar_node){NODE_SEQUENCE}, blocks, count);
}

grammar_block grammar_choice(grammar *self, const grammar_block *blocks, size_t count) {
    return count == 1 ? blocks[0] : add_parent(self, (grammar_node){NODE_CHOICE}, blocks, count);
}

grammar_block grammar_exclusive_choice(grammar *self, const grammar_block *blocks, size_t count) {
    grammar_node node = {.kind = NODE_CHOICE, .exclusive = true};
    return count == 1 ? blocks[0] : add_parent(self, node, blocks, count);
}

grammar_block grammar_repeat(grammar *self, grammar_block block, int least, int most) {
    INVARIANT(least >= 0);
    if (least > most) return GRAMMAR_NOTHING;
    grammar_node node = {NODE_REPEAT, .repeat = {(uint32_t)least, (uint32_t)most}};
    return add_parent(self, node, &block, 1);
}

grammar_block grammar_forward(grammar *self) {
    return add_parent(self, (grammar_node){NODE_CHOICE}, GRAMMAR_LIST(GRAMMAR_NOTHING));
}

void grammar_define(grammar *self, grammar_block forward, grammar_block block) {
    if (!grammar_failed(self)) self->children[self->nodes[forward].first] = block;
}

grammar_block grammar_characters(grammar *self, character_rule rule) {
    if (!characters_possible(&rule)) return GRAMMAR_NOTHING;
    return add_node(self, (grammar_node){NODE_CHARACTERS, .characters = rule});
}

grammar_block grammar_number(grammar *self, const number_rule *rule) {
    if (!numeral_possible(rule) || grammar_failed(self) ||
        !GROW(self->numbers, self->number_capacity, self->number_count + 1, &self->error))
        return GRAMMAR_NOTHING;
    self->numbers[self->number_count] = *rule;
    return add_node(self, (grammar_node){NODE_NUMBER, .first = (uint32_t)self->number_count++});
}

grammar_block grammar_members(grammar *self, const grammar_block *members, size_t count,
                              member_rule rule) {
    if (MAX(rule.required, rule.least) > rule.most ||
        (rule.extra == GRAMMAR_NOTHING && rule.least > count))
        return GRAMMAR_NOTHING;
    return add_parent(self, (grammar_node){NODE_MEMBERS, .members = rule}, members, count);
}

/* ---- Free text ---- */

/* Takes ownership of the key if it is new. */
static const automaton *find_or_build(grammar *self, buffer *key, const condition *conditions,
                                      size_t count, bough_error *why) {
    for (size_t i = 0; i < self->automaton_count; i++) {
        const known_automaton *known = &self->automata[i];
        if (!slice_equal((slice){known->key, known->key_length}, buffer_view(key))) continue;
        if (!known->machine) error_set(why, BOUGH_UNSUPPORTED, "%s", known->why);
        return known->machine;
    }
    if (!GROW(self->automata, self->automaton_capacity, self->automaton_count + 1, why))
        return NULL;
    known_automaton *added = &self->automata[self->automaton_count++];
    *added = (known_automaton){key->data, key->length,
                               automaton_build(conditions, count, &self->work_left, why)};
    *key = (buffer){0};
    if (added->machine) return added->machine;
    snprintf(added->why, sizeof added->why, "%.*s", (int)sizeof added->why - 1, why->message);
    return NULL;
}

const automaton *grammar_automaton(grammar *self, const condition *conditions, size_t count,
                                   bough_error *why) {
    buffer key = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_format(&key, "%d %zu ", conditions[i].negated, conditions[i].pattern.length);
        buffer_add(&key, conditions[i].pattern.data, conditions[i].pattern.length);
    }
    grammar_spend(self, key.length + self->automaton_count * (1 + key.length / BYTES_A_STEP));
    const automaton *machine = grammar_check(self, why) && buffer_check(&key, why)
                                   ? find_or_build(self, &key, conditions, count, why)
                                   : NULL;
    if (!machine && why->status == BOUGH_NO_MEMORY) self->error = *why;
    buffer_free(&key);
    return machine;
}

static grammar_block free_text(grammar *self, const condition *conditions, size_t count) {
    bough_error why;
    const automaton *machine = grammar_automaton(self, conditions, count, &why);
    if (machine) return grammar_characters(self, (character_rule){machine, 0, GRAMMAR_UNBOUNDED});
    self->error = why;
    return GRAMMAR_NOTHING;
}

static grammar_block delimited(grammar *self, slice delimiter, bool included) {
    buffer found = {0}, passed = {0};
    regex_add_literal(&found, delimiter);
    regex_add_literal(&passed, delimiter);
    buffer_add_text(&found, "$");
    buffer_add_text(&passed, included ? "[^]" : "");
    const condition conditions[] = {{buffer_view(&passed), true}, {buffer_view(&found)}};
    bool ok = buffer_check(&found, &self->error) && buffer_check(&passed, &self->error);
    grammar_block block = ok ? free_text(self, conditions, included ? 2 : 1) : GRAMMAR_NOTHING;
    buffer_free(&found);
    buffer_free(&passed);
    return block;
}

grammar_block grammar_text_through(grammar *self, slice delimiter) {
    return delimited(self, delimiter, true);
}

grammar_block grammar_text_without(grammar *self, slice delimiter) {
    if (delimiter.length) return delimited(self, delimiter, false);
    return grammar_characters(self, (character_rule){NULL, 0, GRAMMAR_UNBOUNDED});
}

grammar_block grammar_text_matching(grammar *self, const char *pattern, bool found) {
    return free_text(self, &(condition){.pattern = slice_of(pattern), .negated = !found}, 1);
}

grammar_block grammar_space(grammar *self) {
    const condition space = {slice_of("^( |\n{1,2}[ \t]{0,64})?$")};
    if (!self->space) self->space = free_text(self, &space, 1);
    return self->space;
}
