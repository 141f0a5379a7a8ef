#include "text/grammar/chart.h"

#include "base/numbers.h"

/* Lists are linked by indices, and 0 ends one. */
struct chart_link {
    grammar_item item;
    uint32_t next;
};

struct chart_call {
    uint32_t first_waiter;
    uint32_t moved_to; /* while reclaiming */
    /* The remaining fields are valid only for the set with this stamp. */
    uint64_t stamp;
    uint32_t first_resumed; /* in the agenda */
    bool ended;
};

struct chart_entry {
    uint64_t stamp;
    int32_t call;
};

enum { ROOT_CALL = 1 };

static void *carve(uint8_t **at, size_t bytes) {
    *at += bytes;
    return *at - bytes;
}

bool chart_open(chart *self, const grammar *rules, bough_error *error) {
    size_t items = CHART_ROOM * sizeof(grammar_item), calls = CHART_ROOM * sizeof(chart_call);
    size_t links = CHART_ROOM * sizeof(chart_link),
           entries = rules->node_count * sizeof(chart_entry);
    *self = (chart){rules};
    if (!region_open(&self->memory, items + 2 * calls + 3 * links + entries, false, error))
        return false;
    uint8_t *at = self->memory.data;
    self->items = carve(&at, items);
    self->calls = carve(&at, calls);
    self->spare_calls = carve(&at, calls);
    self->waiters = carve(&at, links);
    self->spare_waiters = carve(&at, links);
    self->agenda = carve(&at, links);
    self->entries = carve(&at, entries);
    return true;
}

void chart_close(chart *self) { region_close(&self->memory); }

static bool goes_on(chart *self) {
    self->overflowed |= self->work_left < 0;
    return !self->overflowed;
}

static bool has_room(chart *self, uint32_t used) {
    self->overflowed |= used == CHART_ROOM;
    self->work_left--;
    return goes_on(self);
}

/* ---- Calls ---- */

static chart_call *current_call(chart *self, int32_t index) {
    chart_call *call = &self->calls[index];
    if (call->stamp != self->stamp) *call = (chart_call){call->first_waiter, 0, self->stamp};
    return call;
}

/* Puts an item on the agenda, unless it has been there for this set. */
static void resume(chart *self, const grammar_item *item) {
    chart_call *call = current_call(self, item->call);
    self->work_left--;
    for (uint32_t at = call->first_resumed; at; at = self->agenda[at].next, self->work_left--)
        if (memcmp(&self->agenda[at].item, item, sizeof *item) == 0) return;
    if (!has_room(self, self->agenda_count)) return;
    self->agenda[self->agenda_count] = (chart_link){*item, call->first_resumed};
    call->first_resumed = self->agenda_count++;
}

static void end_call(chart *self, int32_t index) {
    chart_call *call = current_call(self, index);
    if (call->ended) return;
    call->ended = true;
    self->next.complete |= index == ROOT_CALL;
    for (uint32_t at = call->first_waiter; at && goes_on(self); at = self->waiters[at].next)
        resume(self, &self->waiters[at].item);
}

static bool is_possible(const chart *self, grammar_block block) {
    return self->rules->nodes[block].possible;
}

/* Enters a node at this position. The item `then` is resumed wherever the node ends. */
static void enter(chart *self, grammar_block block, const grammar_item *then) {
    chart_set *next = &self->next;
    if (!is_possible(self, block) || !has_room(self, MAX(next->calls, next->waiters))) return;
    chart_entry *entry = &self->entries[block];
    if (entry->stamp != self->stamp) {
        *entry = (chart_entry){self->stamp, (int32_t)next->calls++};
        self->calls[entry->call] = (chart_call){0};
        resume(self, &(grammar_item){.node = block, .call = entry->call});
    }
    chart_call *call = &self->calls[entry->call];
    self->waiters[next->waiters] = (chart_link){*then, call->first_waiter};
    call->first_waiter = next->waiters++;
    if (call->ended) resume(self, then);
}

static void place_leaf(chart *self, const grammar_item *item, int flags) {
    if ((flags & LEAF_GOES_ON) && has_room(self, self->next.end))
        self->items[self->next.end++] = *item;
    if (flags & LEAF_ENDS) end_call(self, item->call);
}

/* ---- Expanding the agenda ---- */

/* In a NODE_MEMBERS item, `at` is twice the number of required members so far, plus
 * AFTER_SEPARATOR. */
enum { AFTER_SEPARATOR = 1 };

/* Enters each member that may come next. If `asking` is set, it only returns whether there is
 * one. */
static bool offer_members(chart *self, const grammar_node *node, grammar_item item, bool asking) {
    const member_rule *rule = &node->members;
    const grammar_block *members = self->rules->children + node->first;
    uint32_t done = item.at / 2;
    bool has_spare = item.count + (rule->required - done) < rule->most;
    item.at = 2 * done;
    item.count++;
    if (asking && (done < rule->required || (has_spare && is_possible(self, rule->extra))))
        return true;
    if (done < rule->required) {
        grammar_item then = item;
        then.at += 2;
        enter(self, members[done], &then);
    }
    if (!has_spare) return false;
    if (done == rule->required) enter(self, rule->extra, &item);
    self->work_left -= node->count;
    for (uint32_t i = 0; i < node->count - rule->required; i++) {
        bool loose = i < MAX_LOOSE_MEMBERS;
        if (loose ? item.optional.seen[i / 32] >> i % 32 & 1 : i < item.optional.next_ordered)
            continue;
        if (asking && is_possible(self, members[rule->required + i])) return true;
        grammar_item then = item;
        if (loose)
            then.optional.seen[i / 32] |= 1U << i % 32;
        else
            then.optional.next_ordered = i + 1;
        enter(self, members[rule->required + i], &then);
    }
    return false;
}

static void expand_members(chart *self, const grammar_node *node, grammar_item item) {
    const member_rule *rule = &node->members;
    if (item.at == 2 * rule->required && item.count >= rule->least) end_call(self, item.call);
    if (!item.count || (item.at & AFTER_SEPARATOR)) {
        offer_members(self, node, item, false);
    } else if (offer_members(self, node, item, true)) {
        item.at |= AFTER_SEPARATOR;
        enter(self, rule->separator, &item);
    }
}

static void expand_repeat(chart *self, const grammar_node *node, grammar_item item) {
    bool enough = item.count >= node->repeat.least;
    if (enough) end_call(self, item.call);
    if (item.count == node->repeat.most) return;
    item.count += !enough || node->repeat.most != GRAMMAR_UNBOUNDED;
    enter(self, self->rules->children[node->first], &item);
}

static void expand(chart *self, grammar_item item) {
    const grammar_node *node = &self->rules->nodes[item.node];
    const grammar_block *children = self->rules->children;
    uint32_t at = item.at;
    switch (node->kind) {
    case NODE_SEQUENCE:
        item.at++;
        if (at < node->count) enter(self, children[node->first + at], &item);
        if (at == node->count) end_call(self, item.call);
        break;
    case NODE_CHOICE:
        item.at++;
        for (uint32_t i = 0; !at && i < node->count; i++)
            enter(self, children[node->first + i], &item);
        if (at) end_call(self, item.call);
        break;
    case NODE_REPEAT: expand_repeat(self, node, item); break;
    case NODE_MEMBERS: expand_members(self, node, item); break;
    case NODE_CHARACTERS: place_leaf(self, &item, characters_start(&node->characters)); break;
    default: place_leaf(self, &item, LEAF_GOES_ON);
    }
}

/* ---- Sets ---- */

static void begin_set(chart *self, const chart_set *below) {
    self->stamp++;
    self->agenda_count = 1;
    self->next = (chart_set){below->end, below->end, below->calls, below->waiters};
}

static uint8_t next_text_byte(const grammar *rules, const grammar_item *item) {
    return (uint8_t)rules->bytes.data[rules->nodes[item->node].first + item->at];
}

static void index_texts(chart *self, chart_set *set) {
    set->first_text = set->first;
    for (uint32_t i = set->first; i < set->end; i++) {
        grammar_item item = self->items[i];
        if (self->rules->nodes[item.node].kind == NODE_TEXT) {
            uint8_t byte = next_text_byte(self->rules, &item);
            set->text_bytes[byte / 64] |= UINT64_C(1) << byte % 64;
        } else {
            self->items[i] = self->items[set->first_text];
            self->items[set->first_text++] = item;
        }
    }
}

static bool end_set(chart *self, chart_set *out) {
    for (uint32_t i = 1; goes_on(self) && i < self->agenda_count; i++)
        expand(self, self->agenda[i].item);
    *out = self->next;
    index_texts(self, out);
    return !self->overflowed && (out->end > out->first || out->complete);
}

chart_set chart_start(chart *self) {
    chart_set set = {.calls = ROOT_CALL + 1, .waiters = 1};
    begin_set(self, &set);
    self->calls[ROOT_CALL] = (chart_call){0};
    resume(self, &(grammar_item){.node = self->rules->root, .call = ROOT_CALL});
    end_set(self, &set);
    return set;
}

static int step_leaf(const grammar *rules, grammar_item *item, uint8_t byte) {
    const grammar_node *node = &rules->nodes[item->node];
    switch (node->kind) {
    case NODE_TEXT:
        if (next_text_byte(rules, item) != byte) return 0;
        return ++item->at == node->count ? LEAF_ENDS : LEAF_GOES_ON;
    case NODE_CHARACTERS: return characters_step(&node->characters, item, byte);
    case NODE_NUMBER: return numeral_step(&rules->numbers[node->first], item, byte);
    default: return 0;
    }
}

static bool is_text_byte(const chart_set *set, uint8_t byte) {
    return set->text_bytes[byte / 64] >> byte % 64 & 1;
}

bool chart_takes_byte(chart *self, const chart_set *set, uint8_t byte) {
    if (is_text_byte(set, byte)) return true;
    for (uint32_t i = set->first; i < set->first_text; i++, self->work_left--) {
        grammar_item item = self->items[i];
        if (step_leaf(self->rules, &item, byte)) return true;
    }
    return false;
}

static void scan_byte(chart *self, const chart_set *from, uint8_t byte) {
    uint32_t end = is_text_byte(from, byte) ? from->end : from->first_text;
    self->work_left -= end - from->first;
    for (uint32_t i = from->first; i < end && goes_on(self); i++) {
        grammar_item item = self->items[i];
        if (self->rules->nodes[item.node].kind == NODE_NUMBER)
            self->work_left -= numeral_cost(&item, byte);
        place_leaf(self, &item, step_leaf(self->rules, &item, byte));
    }
}

bool chart_read_byte(chart *self, const chart_set *from, uint8_t byte, chart_set *out) {
    begin_set(self, from);
    scan_byte(self, from, byte);
    return end_set(self, out);
}

/* Moves a set's items down to this index, over sets that are no longer needed. */
static void move_items(chart *self, chart_set *set, uint32_t first) {
    uint32_t distance = set->first - first;
    memmove(self->items + first, self->items + set->first,
            (set->end - set->first) * sizeof *self->items);
    set->first = first;
    set->first_text -= distance;
    set->end -= distance;
}

bool chart_read_token(chart *self, const chart_set *from, bough_token token, slice text,
                      chart_set *out) {
    chart_set set = *from;
    for (size_t i = 0; i + 1 < text.length && set.end > set.first; i++) {
        chart_read_byte(self, &set, (uint8_t)text.data[i], &set);
        move_items(self, &set, from->end);
    }
    begin_set(self, &set);
    if (text.length) scan_byte(self, &set, (uint8_t)text.data[text.length - 1]);
    self->work_left -= from->first_text - from->first;
    for (uint32_t i = from->first; i < from->first_text; i++) {
        const grammar_node *node = &self->rules->nodes[self->items[i].node];
        if (node->kind == NODE_TOKEN && node->token == token) end_call(self, self->items[i].call);
    }
    return end_set(self, out);
}

/* ---- Reclaiming: what is still reachable moves to the spare arrays ---- */

static void move_call(chart *self, chart_set *set, grammar_item *item) {
    chart_call *call = &self->calls[item->call];
    if (!call->moved_to) {
        call->moved_to = set->calls++;
        self->spare_calls[call->moved_to] = (chart_call){call->first_waiter};
    }
    item->call = (int32_t)call->moved_to;
}

static void reclaim(chart *self, chart_set *set) {
    set->calls = ROOT_CALL;
    set->waiters = 1;
    move_call(self, set, &(grammar_item){.call = ROOT_CALL});
    for (uint32_t i = 0; i < set->end; i++) move_call(self, set, &self->items[i]);
    for (uint32_t i = ROOT_CALL; i < set->calls; i++) {
        uint32_t at = self->spare_calls[i].first_waiter, first = 0;
        for (; at; at = self->waiters[at].next) {
            chart_link *moved = &self->spare_waiters[set->waiters];
            *moved = (chart_link){self->waiters[at].item, first};
            first = set->waiters++;
            move_call(self, set, &moved->item);
        }
        self->spare_calls[i].first_waiter = first;
    }
    chart_call *calls = self->calls;
    chart_link *waiters = self->waiters;
    self->calls = self->spare_calls;
    self->waiters = self->spare_waiters;
    self->spare_calls = calls;
    self->spare_waiters = waiters;
    self->live_waiters = set->waiters;
}

void chart_keep(chart *self, chart_set *set) {
    move_items(self, set, 0);
    if (set->waiters > self->live_waiters + self->live_waiters / 4 + 256) reclaim(self, set);
}
