/* A choice among many texts as a radix tree: each prefix that texts share is read only once. */
#include "text/grammar/nodes.h"

#include "base/memory.h"
#include "base/numbers.h"

/* This bounds the recursion. Texts that branch more often than this share no more prefixes. */
enum { MAX_BRANCHINGS = 64 };

static int by_text(const void *left, const void *right) {
    const trie_entry *a = left, *b = right;
    int order = memcmp(a->text.data, b->text.data, MIN(a->text.length, b->text.length));
    if (!order) order = (a->text.length > b->text.length) - (a->text.length < b->text.length);
    return order ? order : (a->then > b->then) - (a->then < b->then);
}

static grammar_block text_then(grammar *self, slice text, size_t from, grammar_block then) {
    grammar_block rest = grammar_text(self, (slice){text.data + from, text.length - from});
    if (rest == GRAMMAR_EMPTY) return then;
    return then == GRAMMAR_EMPTY ? rest : GRAMMAR_SEQUENCE(self, rest, then);
}

/* The entries are sorted, and their first `from` bytes have been read. `blocks` is working space,
 * with room for one block for each entry. */
static grammar_block subtree(grammar *self, const trie_entry *entries, size_t count, size_t from,
                             int branchings, grammar_block *blocks) {
    slice first = entries[0].text, last = entries[count - 1].text;
    if (count == 1) return text_then(self, first, from, entries[0].then);
    size_t shared = from, used = 0;
    while (shared < first.length && first.data[shared] == last.data[shared]) shared++;
    bool exclusive = branchings < MAX_BRANCHINGS && entries[1].text.length > shared;
    for (size_t start = 0, end; start < count && !grammar_failed(self); start = end) {
        slice text = entries[start].text;
        end = start + 1;
        while (branchings < MAX_BRANCHINGS && text.length > shared && end < count &&
               entries[end].text.data[shared] == text.data[shared])
            end++;
        blocks[used] =
            subtree(self, entries + start, end - start, shared, branchings + 1, blocks + used);
        used++;
    }
    grammar_block choice =
        (exclusive ? grammar_exclusive_choice : grammar_choice)(self, blocks, used);
    return text_then(self, (slice){first.data, shared}, from, choice);
}

grammar_block grammar_trie(grammar *self, trie_entry *entries, size_t count) {
    if (!count || grammar_failed(self)) return GRAMMAR_NOTHING;
    qsort(entries, count, sizeof *entries, by_text);
    size_t distinct = 1;
    for (size_t i = 1; i < count; i++)
        if (by_text(&entries[i], &entries[distinct - 1])) entries[distinct++] = entries[i];
    grammar_block *blocks = NEW_ARRAY(grammar_block, distinct, &self->error);
    grammar_block root = blocks ? subtree(self, entries, distinct, 0, 0, blocks) : GRAMMAR_NOTHING;
    free(blocks);
    return root;
}
