/* Bounds a grammar's width: how many of its parts a matcher can have open at one place in a reply.
 * A grammar that is too wide is refused here, so that it cannot fail once its reply has begun.
 * Recursion counts once, because how deep a reply nests is not known beforehand. */
#include "text/grammar/nodes.h"

#include "base/memory.h"
#include "base/numbers.h"

/* The parts that a member or a branch of a trie opens before its first bytes distinguish it from
 * the others. */
enum { PARTS_OF_A_START = 2 };

/* A node of the depth-first walk, which has its own stack since grammars can be very deep. */
typedef struct {
    grammar_block block;
    uint32_t visited; /* of its children */
} frame;

static uint32_t child_count(const grammar_node *node) {
    if (node->kind == NODE_MEMBERS) return node->count + 1;
    bool is_parent =
        node->kind == NODE_SEQUENCE || node->kind == NODE_CHOICE || node->kind == NODE_REPEAT;
    return is_parent ? node->count : 0;
}

static grammar_block child_at(const grammar *self, const grammar_node *node, uint32_t index) {
    return index < node->count ? self->children[node->first + index] : node->members.extra;
}

static uint32_t node_width(const grammar *self, const grammar_node *node, const uint32_t *widths) {
    uint64_t sum = 0, widest = 0;
    for (uint32_t i = 0; i < child_count(node); i++) {
        sum += widths[child_at(self, node, i)];
        widest = MAX(widest, widths[child_at(self, node, i)]);
    }
    uint64_t inside = widest;
    if (node->kind == NODE_MEMBERS)
        inside += (uint64_t)PARTS_OF_A_START * (child_count(node) - node->members.required);
    else if (node->kind == NODE_CHOICE)
        inside = node->exclusive ? MAX(widest, (uint64_t)PARTS_OF_A_START * node->count) : sum;
    return (uint32_t)MIN(inside, MAX_GRAMMAR_WIDTH) + 1;
}

/* A width is 0 until the walk reaches its node, and 1 while the walk is inside it. */
static void measure(const grammar *self, grammar_block root, uint32_t *widths, frame *stack) {
    size_t depth = 0;
    stack[depth++] = (frame){.block = root};
    widths[root] = 1;
    while (depth) {
        frame *top = &stack[depth - 1];
        const grammar_node *node = &self->nodes[top->block];
        if (top->visited == child_count(node)) {
            widths[top->block] = node_width(self, node, widths);
            depth--;
            continue;
        }
        grammar_block child = child_at(self, node, top->visited++);
        if (widths[child]) continue;
        widths[child] = 1;
        stack[depth++] = (frame){.block = child};
    }
}

bool grammar_check_width(const grammar *self, grammar_block root, bough_error *error) {
    /* At one place a matcher enters each child of each node at most once. */
    if (self->child_count < MAX_GRAMMAR_WIDTH) return true;
    uint32_t *widths = NEW_ARRAY(uint32_t, self->node_count, error);
    frame *stack = NEW_ARRAY(frame, self->node_count, error);
    bool ok = widths && stack;
    if (ok) measure(self, root, widths, stack);
    if (ok && widths[root] > MAX_GRAMMAR_WIDTH)
        ok = FAIL(error, BOUGH_UNSUPPORTED,
                  "the schema has too many alternatives or optional properties in one place: "
                  "following it could take more than %d parts at once",
                  MAX_GRAMMAR_WIDTH);
    free(widths);
    free(stack);
    return ok;
}
