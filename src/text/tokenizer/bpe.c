#include "text/tokenizer/bpe.h"

#include "base/memory.h"
#include "base/printable.h"
#include "base/utf8.h"

#include <stdatomic.h>

/* ---- The merge table ---- */

bool bpe_add_merge(bpe *model, bpe_merge merge, bough_error *error) {
    if (model->count == MAX_MERGES)
        return FAIL(error, BOUGH_INVALID, "there are more than %d merges", MAX_MERGES);
    if (!GROW(model->merges, model->capacity, model->count + 1, error)) return false;
    model->merges[model->count++] = merge;
    return true;
}

static bool find_merged(const bpe *model, slice name, bough_token *id, bough_error *error) {
    *id = table_find(model->table, name);
    return *id >= 0 ||
           FAIL(error, BOUGH_INVALID, "merge %zu needs \"%s\", which is not in the vocabulary",
                model->count, printable(name).text);
}

bool bpe_add_pair(bpe *model, slice left, slice right, bough_error *error) {
    bpe_merge merge = {.rank = (uint32_t)model->count + 1};
    if (!find_merged(model, left, &merge.left, error) ||
        !find_merged(model, right, &merge.right, error))
        return false;
    char joined[2 * MAX_TOKEN_BYTES];
    memcpy(joined, left.data, left.length);
    memcpy(joined + left.length, right.data, right.length);
    return find_merged(model, (slice){joined, left.length + right.length}, &merge.result, error) &&
           bpe_add_merge(model, merge, error);
}

bool bpe_add_line(bpe *model, slice line, bough_error *error) {
    const char *space = line.length ? memchr(line.data, ' ', line.length) : NULL;
    if (!space)
        return FAIL(error, BOUGH_INVALID, "merge %zu is not two tokens and a space", model->count);
    size_t left = (size_t)(space - line.data);
    return bpe_add_pair(model, (slice){line.data, left}, (slice){space + 1, line.length - left - 1},
                        error);
}

/* The slot that holds the pair, or the empty one where it would go. */
static bpe_merge *slot_for(const bpe *model, bough_token left, bough_token right) {
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    for (size_t at = table_slot(table_mix(pair ^ model->table->seed), model->capacity);;) {
        bpe_merge *slot = &model->merges[at];
        if (!slot->rank || (slot->left == left && slot->right == right)) return slot;
        if (++at == model->capacity) at = 0;
    }
}

static bool find_first_symbols(bpe *model, bough_error *error) {
    buffer name = {0};
    for (int code = 0; code < ALPHABET_END; code++) {
        buffer_truncate(&name, 0);
        utf8_add(&name, code);
        model->characters[code] = table_find(model->table, buffer_view(&name));
    }
    for (int byte = 0; byte < 256; byte++) {
        buffer_truncate(&name, 0);
        buffer_format(&name, "<0x%02X>", byte);
        model->bytes[byte] =
            model->byte_fallback ? table_find(model->table, buffer_view(&name)) : -1;
    }
    bool ok = buffer_check(&name, error);
    buffer_free(&name);
    return ok;
}

bool bpe_finish(bpe *model, bough_error *error) {
    const token_table *table = model->table;
    model->whole = memory_array(table->count, sizeof *model->whole, error);
    if (!model->whole || !find_first_symbols(model, error)) return false;
    size_t slot_count = model->count + model->count * 3 / 4 + 1;
    bpe_merge *list = model->merges, *slots = NEW_ARRAY(bpe_merge, slot_count, error);
    if (!slots) return false;
    model->merges = slots;
    model->capacity = slot_count;
    /* Without an unknown token, two marks can become neighbours when the character between them is
     * dropped. */
    model->cuts_at_marks = model->unknown >= 0 && table_find(table, slice_of(SPACE_MARK)) >= 0;
    for (size_t i = 0; i < model->count; i++) {
        if (table_has_flag(table, list[i].result, TOKEN_MARKER)) continue;
        *slot_for(model, list[i].left, list[i].right) = list[i];
        if (model->cuts_at_marks && slice_starts_with(table_name(table, list[i].right), SPACE_MARK))
            model->cuts_at_marks = slice_ends_with(table_name(table, list[i].left), SPACE_MARK);
    }
    free(list);
    return true;
}

void bpe_free(bpe *model) {
    free(model->merges);
    free((void *)model->whole);
}

/* ---- Encoding ---- */

/* A link in the word's chain. Token and links are -1 where there is none. */
typedef struct bpe_symbol {
    bough_token token;
    int32_t previous, next;
} bpe_symbol;

bool token_list_add(token_list *list, bough_token token, bough_error *error) {
    if (list->count == list->capacity && !GROW(list->items, list->capacity, list->count + 1, error))
        return false;
    list->items[list->count++] = token;
    return true;
}

static void add_symbol(bpe_work *work, bough_token token) {
    int32_t at = (int32_t)work->symbol_count++;
    work->symbols[at] = (bpe_symbol){token, at - 1, -1};
    if (at > 0) work->symbols[at - 1].next = at;
}

static bool add_byte_symbols(const bpe *model, slice character, bpe_work *work) {
    for (size_t i = 0; i < character.length; i++)
        if (model->bytes[(uint8_t)character.data[i]] < 0) return false;
    for (size_t i = 0; i < character.length; i++)
        add_symbol(work, model->bytes[(uint8_t)character.data[i]]);
    return true;
}

/* As in the `tokenizers` package, an unknown token is held back until the next known character. */
static void add_characters(const bpe *model, slice word, bpe_work *work) {
    bool unknown_held = false;
    for (size_t at = 0; at < word.length;) {
        int32_t code;
        slice character = {word.data + at, utf8_next(word.data + at, word.length - at, &code)};
        at += character.length;
        bough_token token =
            code < ALPHABET_END ? model->characters[code] : table_find(model->table, character);
        if (token >= 0) {
            if (unknown_held) add_symbol(work, model->unknown);
            unknown_held = false;
            add_symbol(work, token);
        } else if (!add_byte_symbols(model, character, work) && model->unknown >= 0) {
            if (unknown_held && !model->fuse_unknown) add_symbol(work, model->unknown);
            unknown_held = true;
        }
    }
    if (unknown_held) add_symbol(work, model->unknown);
}

/* Queues the merge, if there is one, of the symbol at `left` with the next. */
static void offer(const bpe *model, bpe_work *work, int32_t left) {
    if (left < 0 || work->symbols[left].next < 0) return;
    bough_token right = work->symbols[work->symbols[left].next].token;
    const bpe_merge *merge = slot_for(model, work->symbols[left].token, right);
    if (!merge->rank) return;
    uint64_t new = (uint64_t)merge->rank << 32 | (uint32_t)left;
    size_t at = work->heap_count++;
    for (; at > 0 && work->heap[(at - 1) / 2] > new; at = (at - 1) / 2)
        work->heap[at] = work->heap[(at - 1) / 2];
    work->heap[at] = new;
}

static uint64_t take_best(bpe_work *work) {
    uint64_t *heap = work->heap, best = heap[0], last = heap[--work->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < work->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < work->heap_count && heap[child + 1] < heap[child];
        if (heap[child] >= last) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static void merge_symbols(const bpe *model, bpe_work *work) {
    bpe_symbol *symbols = work->symbols;
    for (size_t i = 0; i < work->symbol_count; i++) offer(model, work, (int32_t)i);
    while (work->heap_count) {
        uint64_t best = take_best(work);
        int32_t at = (int32_t)(uint32_t)best;
        bpe_symbol *left = &symbols[at];
        if (left->next < 0) continue;
        bpe_symbol *right = &symbols[left->next];
        const bpe_merge *merge = slot_for(model, left->token, right->token);
        if (merge->rank != best >> 32) continue; /* the pair has changed since it was queued */
        left->token = merge->result;
        left->next = right->next;
        right->next = -1;
        if (left->next >= 0) symbols[left->next].previous = at;
        offer(model, work, left->previous);
        offer(model, work, at);
    }
}

/* The token that the word is the name of, or -1. */
static bough_token token_named(const bpe *model, slice word) {
    bough_token token = word.length <= MAX_TOKEN_BYTES ? table_find(model->table, word) : -1;
    return table_has_flag(model->table, token, TOKEN_MARKER) ? -1 : token;
}

static bool encode_part(const bpe *model, slice part, bpe_work *work, token_list *out,
                        bough_error *error) {
    bough_token named = token_named(model, part);
    if (named >= 0 && atomic_load_explicit(&model->whole[named], memory_order_relaxed))
        return token_list_add(out, named, error);
    if (part.length > INT32_MAX) return FAIL(error, BOUGH_TOO_LONG, "a word is longer than 2 GiB");
    /* A merge takes one candidate off the heap and puts at most two on. */
    if (!GROW(work->symbols, work->symbol_capacity, part.length, error) ||
        !GROW(work->heap, work->heap_capacity, 2 * part.length, error))
        return false;
    work->symbol_count = 0;
    add_characters(model, part, work);
    if (work->symbol_count == 0) return true;
    merge_symbols(model, work);
    if (work->symbols[0].token == named && work->symbols[0].next < 0)
        atomic_store_explicit(&model->whole[named], true, memory_order_relaxed);
    for (int32_t at = 0; at >= 0; at = work->symbols[at].next)
        if (!token_list_add(out, work->symbols[at].token, error)) return false;
    return true;
}

/* The length of the word up to its first space mark that follows another character. */
static size_t length_to_mark(slice word) {
    const size_t mark = sizeof SPACE_MARK - 1;
    size_t at = 0;
    while (at + mark <= word.length && memcmp(word.data + at, SPACE_MARK, mark) == 0) at += mark;
    for (; at + mark <= word.length; at++)
        if (memcmp(word.data + at, SPACE_MARK, mark) == 0) return at;
    return word.length;
}

bool bpe_encode(const bpe *model, slice word, bpe_work *work, token_list *out, bough_error *error) {
    bough_token named = model->ignore_merges ? token_named(model, word) : -1;
    if (named >= 0) return token_list_add(out, named, error);
    /* SentencePiece treats a whole text as one word. Cutting it at space marks gives the same
     * tokens faster. */
    while (word.length) {
        size_t length = model->cuts_at_marks ? length_to_mark(word) : word.length;
        if (!encode_part(model, (slice){word.data, length}, work, out, error)) return false;
        word = (slice){word.data + length, word.length - length};
    }
    return true;
}

void bpe_work_free(bpe_work *work) {
    free(work->symbols);
    free(work->heap);
}
