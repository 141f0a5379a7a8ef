/* drafts MODEL QUANT DRAFT SEED ANCHOR...: has a model read the 32-bit tokens on standard input, in
 * chains and trees of random sizes, and its drafter follow. Seed 0 takes the longest chains.
 *
 * It prints a line of JSON for each anchor, in rising order: the drafter's candidates at each depth
 * of a branch that holds the text itself.
 * At an anchor written as @N it prints nothing, but hands the drafter's pages to another state.
 * A QUANT of "-" means "as stored". */
#include "../devices.h"
#include "../random.h"
#include "base/file.h"
#include "base/numbers.h"
#include "engine/load/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAGES = 32, MAX_TOKENS = PAGES * PAGE_TOKENS - 2 * MAX_DRAFT_NODES, STATES = 2 };

typedef struct {
    bough_model *model;
    draft_sequence sequence;
    int token_count, computed;
    uint64_t seed;
} reader;

/* In a tree, each of the text's rows comes after a sibling that is not kept. */
static bool read_on(reader *self, int count, bool as_tree, bough_error *error) {
    batch_row rows[MAX_BATCH_ROWS];
    int kept[MAX_BATCH_ROWS], total = 0;
    for (int i = 0; i < count; i++) {
        int parent = i ? kept[i - 1] : -1;
        if (as_tree && i) rows[total++] = (batch_row){i, 0, parent};
        kept[i] = total;
        rows[total++] = (batch_row){self->sequence.path[self->computed + i], 0, parent};
    }
    const batch_sequence place = {self->computed, self->sequence.pages, .settled = !as_tree};
    const batch work = {rows, total, &place, 1};
    backend *device = self->model->device;
    if (!device->run(device, &work, error)) return false;
    device->commit(device, &work, total - 1);
    self->computed += count;
    drafter *draft_model = self->model->draft_model;
    return draft_model->follow(draft_model, &self->sequence, place.length, kept, count, error);
}

static bool read_to(reader *self, int anchor, bough_error *error) {
    self->sequence.length = anchor + 1;
    bool ok = true;
    while (ok && self->computed < anchor) {
        bool as_tree = self->seed && random_below(&self->seed, 2);
        int most = as_tree ? 12 : 80;
        int count = self->seed ? 1 + random_below(&self->seed, most) : MAX_BATCH_ROWS;
        ok = read_on(self, MIN(count, anchor - self->computed), as_tree, error);
    }
    return ok;
}

static void print_candidates(const candidates *found, const char *before) {
    printf("%s[", before);
    for (int i = 0; i < found->count; i++)
        printf("%s[%d, %.9g]", i ? ", " : "", found->items[i].token, found->items[i].probability);
    printf("]");
}

/* Below the anchor, each of the text's nodes is asked about with a sibling. */
static bool print_branch(const reader *self, drafter *draft_model, bough_error *error) {
    int anchor = self->sequence.length - 1;
    int depths = MIN(MIN(draft_model->depth, MAX_DRAFT_NODES / 2), self->token_count - anchor);
    draft_node nodes[MAX_DRAFT_NODES] = {{self->sequence.path[anchor], -1, 0}};
    if (!draft_model->start(draft_model, &self->sequence, 1, error)) return false;
    for (int depth = 0; depth < depths; depth++) {
        int node = 2 * depth, count = depth ? 2 : 1;
        if (depth) {
            nodes[node - 1] = (draft_node){depth, node - 2, depth};
            nodes[node] = (draft_node){self->sequence.path[anchor + depth], node - 2, depth};
        }
        candidates found[2];
        const draft_query query = {0, nodes, node + 1 - count, count, found};
        if (!draft_model->expand(draft_model, &query, 1, error)) return false;
        print_candidates(&found[count - 1], depth ? ", " : "");
    }
    return true;
}

static bool hand_over(reader *self, drafter *draft_model, bough_error *error) {
    if (self->computed % PAGE_TOKENS && !draft_model->flush(draft_model, &self->sequence, error))
        return false;
    self->sequence.state = (self->sequence.state + 1) % STATES;
    draft_model->restart(draft_model, self->sequence.state);
    return true;
}

static bool print_anchor(const reader *self, drafter *draft_model, bough_error *error) {
    printf("{\"kind\": \"%s\", \"bytes\": %" PRIu64 ", \"depths\": [", draft_model->kind,
           draft_model->device->weight_bytes);
    bool ok = print_branch(self, draft_model, error);
    printf("]}\n");
    return ok;
}

static bool run(reader *self, char **anchors, bough_error *error) {
    backend *device = self->model->device;
    drafter *draft_model = self->model->draft_model;
    if (!draft_model) return FAIL(error, BOUGH_INVALID, "no network drafts");
    bool ok = device->reserve(device, PAGES, STATES, error) &&
              draft_model->reserve(draft_model, PAGES, STATES, error);
    for (; ok && *anchors; anchors++) {
        bool hands_over = **anchors == '@';
        ok = read_to(self, (int)strtol(*anchors + hands_over, NULL, 10), error) &&
             (hands_over ? hand_over(self, draft_model, error)
                         : print_anchor(self, draft_model, error));
    }
    return ok;
}

int main(int count, char **arguments) {
    if (count < 6) return 2;
    const bough_model_options options = {.path = arguments[1],
                                         .quant =
                                             strcmp(arguments[2], "-") != 0 ? arguments[2] : NULL,
                                         .device = named_device(),
                                         .threads = 2,
                                         .draft = arguments[3]};
    int32_t pages[PAGES];
    for (int i = 0; i < PAGES; i++) pages[i] = i * 7 % PAGES;
    bough_error error;
    buffer input = {0};
    reader self = {bough_model_open(&options, &error), .seed = strtoull(arguments[4], NULL, 10)};
    bool ok = self.model &&
              file_read_stream(0, "input", MAX_TOKENS * sizeof(bough_token), &input, &error);
    self.sequence = (draft_sequence){(const bough_token *)input.data, 0, pages, STATES - 1};
    self.token_count = (int)(input.length / sizeof(bough_token));
    ok = ok && run(&self, arguments + 5, &error);
    if (!ok) fprintf(stderr, "%s\n", error.message);
    bough_model_close(self.model);
    buffer_free(&input);
    return ok ? 0 : 3;
}
