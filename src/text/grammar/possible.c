/* Finds the nodes that match some text. The matcher enters no other, so that whatever it has
 * accepted can be completed. */
#include "text/grammar/nodes.h"

#include "base/memory.h"

typedef struct {
    uint32_t missing;   /* children still to be found possible before the node is */
    uint32_t first_use; /* a list through `uses`; 0 ends it */
} node_state;

typedef struct {
    grammar_block parent;
    uint32_t next;
} use;

/* How many of the node's first children decide whether it is possible. */
static uint32_t deciding_children(const grammar_node *node) {
    switch (node->kind) {
    case NODE_SEQUENCE:
    case NODE_CHOICE: return node->count;
    case NODE_REPEAT: return node->repeat.least > 0;
    case NODE_MEMBERS: return node->members.required;
    default: return 0;
    }
}

static void spread(grammar *self, node_state *states, use *uses, grammar_block *found) {
    uint32_t use_count = 0, found_count = 0;
    for (grammar_block block = 0; block < (grammar_block)self->node_count; block++) {
        const grammar_node *node = &self->nodes[block];
        uint32_t children = deciding_children(node);
        states[block].missing = node->kind == NODE_CHOICE ? 1 : children;
        if (!states[block].missing) found[found_count++] = block;
        for (uint32_t i = 0; i < children; i++) {
            node_state *child = &states[self->children[node->first + i]];
            uses[++use_count] = (use){block, child->first_use};
            child->first_use = use_count;
        }
    }
    for (uint32_t i = 0; i < found_count; i++) {
        self->nodes[found[i]].possible = true;
        for (uint32_t at = states[found[i]].first_use; at; at = uses[at].next) {
            node_state *parent = &states[uses[at].parent];
            if (parent->missing && --parent->missing == 0) found[found_count++] = uses[at].parent;
        }
    }
}

bool grammar_find_possible(grammar *self, bough_error *error) {
    node_state *states = NEW_ARRAY(node_state, self->node_count, error);
    use *uses = NEW_ARRAY(use, self->child_count + 1, error);
    grammar_block *found = NEW_ARRAY(grammar_block, self->node_count, error);
    bool ok = states && uses && found;
    if (ok) spread(self, states, uses, found);
    free(states);
    free(uses);
    free(found);
    return ok;
}
