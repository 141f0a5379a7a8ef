/* Objects, as JSON or as a tool call's parameters. */
#include "text/grammar/schema.h"

#include "base/memory.h"
#include "base/numbers.h"

enum { MAX_NAME_PATTERNS = 16 };

typedef struct {
    const char *name;
    bool required;
    size_t place;
} property;

typedef struct {
    slice text;
    character_rule finder;
    const json *schema;
    int term;
} name_pattern;

typedef struct {
    compiler *owner;
    const conjunction *all;
    bool as_json;
    property *properties;
    size_t count, capacity;
    name_pattern patterns[MAX_NAME_PATTERNS];
    int pattern_count;
    conjunction names;   /* what "propertyNames" asks */
    buffer name_choices; /* the names that it lists, as a pattern */
} object;

/* ---- Names ---- */

static void add_property(object *self, const char *name, bool required) {
    grammar *out = self->owner->out;
    if (!grammar_spend(out, 32 + strlen(name)) ||
        !GROW(self->properties, self->capacity, self->count + 1, &out->error))
        return;
    self->properties[self->count] = (property){name, required, self->count};
    self->count++;
}

static int by_place(const void *left, const void *right) {
    size_t a = ((const property *)left)->place, b = ((const property *)right)->place;
    return (a > b) - (a < b);
}

static int by_name(const void *left, const void *right) {
    int order = strcmp(((const property *)left)->name, ((const property *)right)->name);
    return order ? order : by_place(left, right);
}

/* Merges properties of the same name, keeping the position of the first. */
static void merge_properties(object *self) {
    if (!self->count) return;
    property *list = self->properties, *last = list;
    qsort(list, self->count, sizeof *list, by_name);
    for (size_t i = 1; i < self->count; i++) {
        if (strcmp(list[i].name, last->name) == 0)
            last->required |= list[i].required;
        else
            *++last = list[i];
    }
    self->count = (size_t)(last - list) + 1;
    qsort(list, self->count, sizeof *list, by_place);
}

static void require(object *self, const json *name) {
    if (json_kind_of(name) == JSON_STRING)
        add_property(self, json_string(name).data, true);
    else
        schema_fail(self->owner, BOUGH_INVALID, "\"required\" must list strings, not %s",
                    json_kind_name(name));
}

static void list_properties(object *self) {
    const conjunction *all = self->all;
    for (int i = 0; i < all->count; i++)
        for (json_member member = {0}; json_next(terms_get(all, i, "properties"), &member);)
            add_property(self, member.key, false);
    for (int i = 0; i < all->count; i++) {
        const json *required = terms_get(all, i, "required");
        for (size_t j = 0; j < json_count(required) && !grammar_failed(self->owner->out); j++)
            require(self, json_at(required, j));
        const json *tag =
            all->terms[i].kind == TERM_TAGGED ? schema_tag(all->terms[i].schema) : NULL;
        if (tag) require(self, tag);
    }
    merge_properties(self);
}

static void list_patterns(object *self) {
    for (int i = 0; i < self->all->count; i++)
        for (json_member m = {0}; json_next(terms_get(self->all, i, "patternProperties"), &m);) {
            if (!grammar_spend(self->owner->out, 8 + strlen(m.key))) return;
            bough_error why = {.message = "there are too many"};
            const condition found = {slice_of(m.key)};
            const automaton *machine = self->pattern_count < MAX_NAME_PATTERNS
                                           ? grammar_automaton(self->owner->out, &found, 1, &why)
                                           : NULL;
            if (machine)
                self->patterns[self->pattern_count++] =
                    (name_pattern){found.pattern, {machine, 0, GRAMMAR_UNBOUNDED}, m.value, i};
            else
                schema_unenforced(self->owner, "patternProperties", why.message);
        }
}

static void add_choice(buffer *pattern, slice name) {
    if (pattern->length) buffer_truncate(pattern, pattern->length - strlen(")$"));
    buffer_add_text(pattern, pattern->length ? "|" : "^(");
    regex_add_literal(pattern, name);
    buffer_add_text(pattern, ")$");
}

static void read_name_schema(object *self) {
    conjunction *names = &self->names;
    for (int i = 0; i < self->all->count; i++)
        terms_add(self->owner, names, terms_get(self->all, i, "propertyNames"));
    for (int i = 0; i < names->count; i++)
        if (names->terms[i].kind != TERM_OWN)
            schema_unenforced(self->owner, "propertyNames", "it has alternatives");
    value_list list = values_of(names);
    for (size_t i = 0; i < list.count; i++) {
        const json *name = values_at(list, i);
        if (grammar_spend(self->owner->out, 8 + json_string(name).length) &&
            value_type(name) == TYPE_STRING && values_include(self->owner, names, name, list))
            add_choice(&self->name_choices, json_string(name));
    }
    names->never = !(terms_types(self->owner, names) & TYPE_STRING) ||
                   (list.owner && !self->name_choices.length);
    buffer_check(&self->name_choices, &self->owner->out->error);
}

static character_rule name_rule(object *self, condition_list conditions) {
    if (self->name_choices.length)
        conditions_add(self->owner, &conditions, buffer_view(&self->name_choices), false);
    character_rule rule = schema_string_rule(self->owner, &self->names, &conditions);
    rule.quoted = self->as_json;
    return rule;
}

/* ---- Members ---- */

/* The value of the listed property `name`. If that is NULL, the value of a property whose name
 * matches only the patterns in the bitmask `matched`. */
static grammar_block value_of(object *self, const char *name, unsigned matched) {
    compiler *owner = self->owner;
    const char *outer = owner->where, *where = name ? name : outer;
    conjunction value = {.never = self->names.never};
    owner->where = where;
    for (int i = 0; i < self->all->count; i++) {
        const json *listed = name ? json_get(terms_get(self->all, i, "properties"), name) : NULL;
        terms_add(owner, &value, listed);
        bool covered = listed;
        for (int j = 0; j < self->pattern_count; j++) {
            if (self->patterns[j].term != i || !(matched >> j & 1)) continue;
            terms_add(owner, &value, self->patterns[j].schema);
            covered = true;
        }
        if (!covered) terms_add(owner, &value, terms_get(self->all, i, "additionalProperties"));
    }
    owner->where = outer;
    return schema_block(owner, &value, self->as_json ? STYLE_JSON : STYLE_BARE, where);
}

static grammar_block tag_of(const object *self, const char *text) {
    grammar *out = self->owner->out;
    const parameter_format *format = self->owner->format;
    const char *marker = format->marker ? strstr(text, format->marker) : NULL;
    if (!marker) return grammar_text(out, slice_of(text));
    return GRAMMAR_SEQUENCE(out, grammar_text(out, (slice){text, (size_t)(marker - text)}),
                            format->marker_block, tag_of(self, marker + strlen(format->marker)));
}

static grammar_block member_of(object *self, grammar_block name, grammar_block value) {
    grammar *out = self->owner->out;
    if (value == GRAMMAR_NOTHING) return value;
    if (self->as_json) return GRAMMAR_SEQUENCE(out, name, self->owner->colon, value);
    const parameter_format *format = self->owner->format;
    return GRAMMAR_SEQUENCE(out, tag_of(self, format->before_name), name,
                            grammar_text(out, slice_of(format->after_name)), value,
                            tag_of(self, format->after_value));
}

static grammar_block listed_member(object *self, const char *name, character_rule allowed) {
    slice text = slice_of(name);
    size_t readings = (size_t)self->pattern_count + (size_t)self->all->count + 1;
    if (!grammar_spend(self->owner->out, readings * (1 + text.length)) ||
        !characters_allow(allowed, text))
        return GRAMMAR_NOTHING;
    unsigned matched = 0;
    for (int i = 0; i < self->pattern_count; i++)
        matched |= (unsigned)characters_allow(self->patterns[i].finder, text) << i;
    buffer key = {0};
    if (self->as_json)
        json_write_string(&key, text);
    else
        buffer_add_text(&key, name);
    grammar_block value = value_of(self, name, matched);
    return member_of(self, schema_take_text(self->owner, &key), value);
}

/* A member whose name is not listed, and matches only this pattern, or none if `pattern` is -1. */
static grammar_block extra_member(object *self, int pattern, slice listed) {
    grammar_block value = value_of(self, NULL, pattern < 0 ? 0 : 1U << pattern);
    if (value == GRAMMAR_NOTHING) return value;
    condition_list conditions = {0};
    if (listed.length) conditions_add(self->owner, &conditions, listed, true);
    if (!self->as_json) conditions_add(self->owner, &conditions, slice_of("^[^\\s\"<>]+$"), false);
    for (int i = 0; i < self->pattern_count; i++)
        conditions_add(self->owner, &conditions, self->patterns[i].text, i != pattern);
    return member_of(self, schema_string(self->owner, name_rule(self, conditions)), value);
}

/* A schema that lists its properties, and says nothing of others, is taken to allow only those. */
static grammar_block extra_members(object *self, uint32_t least) {
    bool open = terms_have(self->all, "additionalProperties") ||
                (!terms_have(self->all, "properties") && !self->pattern_count) ||
                least > self->count;
    buffer listed = {0};
    for (size_t i = 0; i < self->count; i++)
        add_choice(&listed, slice_of(self->properties[i].name));
    grammar_block blocks[1 + MAX_NAME_PATTERNS];
    size_t count = 0;
    for (int pattern = open ? -1 : 0; pattern < self->pattern_count; pattern++) {
        blocks[count] = extra_member(self, pattern, buffer_view(&listed));
        count += blocks[count] != GRAMMAR_NOTHING;
    }
    buffer_check(&listed, &self->owner->out->error);
    buffer_free(&listed);
    return count ? grammar_choice(self->owner->out, blocks, count) : GRAMMAR_NOTHING;
}

static grammar_block join_members(object *self, grammar_block *members) {
    compiler *owner = self->owner;
    member_rule rule = {.separator = self->as_json ? owner->comma : GRAMMAR_EMPTY,
                        .most = GRAMMAR_UNBOUNDED};
    terms_counts(self->all, "minProperties", "maxProperties", &rule.least, &rule.most);
    character_rule allowed = name_rule(self, (condition_list){0});
    size_t count = 0;
    for (int required = 1; required >= 0; required--) {
        for (size_t i = 0; i < self->count; i++) {
            if (self->properties[i].required != required) continue;
            members[count] = listed_member(self, self->properties[i].name, allowed);
            count += required || members[count] != GRAMMAR_NOTHING;
        }
        if (required) rule.required = (uint32_t)count;
    }
    rule.extra = extra_members(self, rule.least);
    if (rule.least > rule.required + 1 && rule.extra)
        schema_unenforced(owner, "minProperties", "names that are not listed might repeat");
    if (!self->as_json) return grammar_members(owner->out, members, count, rule);
    bool may_be_empty = !rule.least && !rule.required;
    rule.least = MAX(rule.least, 1);
    return schema_brackets(owner, "{}", grammar_members(owner->out, members, count, rule),
                           may_be_empty);
}

grammar_block schema_object(compiler *self, const conjunction *all, value_style style) {
    object shape = {self, all, style == STYLE_JSON};
    list_properties(&shape);
    list_patterns(&shape);
    read_name_schema(&shape);
    grammar_block *members = NEW_ARRAY(grammar_block, shape.count, &self->out->error);
    grammar_block block = members ? join_members(&shape, members) : GRAMMAR_NOTHING;
    free(members);
    free(shape.properties);
    buffer_free(&shape.name_choices);
    return block;
}
