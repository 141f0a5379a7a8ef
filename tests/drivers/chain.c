/* chain MODEL DRAFTER PASSES TOKEN...
 * Decodes greedily in F32 after the tokens, the last of which is the first anchor. Each pass checks
 * the drafter's likeliest chain at its full depth, and prints the tokens it emits on a line. */
#include "cli/cli.h"
#include "engine/load/model.h"

#include <stdio.h>
#include <stdlib.h>

enum { PAGES = 16, MAX_PATH = PAGES * PAGE_TOKENS };

typedef struct {
    bough_model *model;
    bough_token path[MAX_PATH];
    int32_t pages[PAGES];
    int length;  /* of the path, whose last token is the anchor */
    int drafted; /* tokens that stand after it */
} decoder;

static draft_sequence sequence_of(const decoder *self) {
    return (draft_sequence){self->path, self->length, self->pages, 0};
}

static bough_token likeliest(const float *logits, int vocabulary) {
    bough_token best = 0;
    for (bough_token token = 1; token < vocabulary; token++)
        if (logits[token] > logits[best]) best = token;
    return best;
}

static bool draft_chain(decoder *self, bough_error *error) {
    drafter *draft_model = self->model->draft_model;
    const draft_sequence sequence = sequence_of(self);
    draft_node nodes[MAX_DRAFT_NODES];
    if (!draft_model->start(draft_model, &sequence, 1, error)) return false;
    for (int depth = 0; depth < draft_model->depth; depth++) {
        nodes[depth] = (draft_node){self->path[self->length - 1 + depth], depth - 1, depth};
        candidates children;
        if (!draft_model->expand(draft_model, &(draft_query){0, nodes, depth, 1, &children}, 1,
                                 error))
            return false;
        self->path[self->length + depth] = children.items[0].token;
    }
    self->drafted = draft_model->depth;
    return true;
}

/* Puts the model's own tokens on the path, up to the first that was not drafted. */
static void accept(decoder *self, const float *logits) {
    int vocabulary = self->model->info.vocabulary;
    for (bool agreed = true; agreed; logits += vocabulary) {
        bough_token token = likeliest(logits, vocabulary);
        agreed = self->drafted-- > 0 && self->path[self->length] == token;
        self->path[self->length++] = token;
        printf("%d%c", token, agreed ? ' ' : '\n');
    }
}

/* Runs `count` tokens from position `first`: the prompt, or the anchor and the draft. */
static bool run_pass(decoder *self, int first, int count, bough_error *error) {
    backend *device = self->model->device;
    drafter *draft_model = self->model->draft_model;
    bool prompt = first == 0;
    batch_row rows[MAX_BATCH_ROWS];
    int kept[MAX_BATCH_ROWS];
    for (int i = 0; i < count; i++) {
        rows[i] = (batch_row){self->path[first + i], 0, i - 1, !prompt};
        kept[i] = i;
    }
    const batch work = {rows, count, &(batch_sequence){first, self->pages, .settled = prompt}, 1};
    const float *logits = device->run(device, &work, error);
    if (!logits) return false;
    if (!prompt) accept(self, logits);
    int keeps = self->length - 1 - first;
    device->commit(device, &work, keeps - 1);
    const draft_sequence sequence = sequence_of(self);
    return draft_model->follow(draft_model, &sequence, first, kept, keeps, error);
}

static bool decode(decoder *self, int passes, bough_error *error) {
    backend *device = self->model->device;
    drafter *draft_model = self->model->draft_model;
    if (!draft_model) return FAIL(error, BOUGH_INVALID, "no network drafts");
    for (int i = 0; i < PAGES; i++) self->pages[i] = i;
    if (!device->reserve(device, PAGES, 1, error) ||
        !draft_model->reserve(draft_model, PAGES, 1, error) ||
        !run_pass(self, 0, self->length - 1, error))
        return false;
    for (int i = 0; i < passes; i++) {
        if (self->length + MAX_DRAFT_NODES > MAX_PATH)
            return FAIL(error, BOUGH_TOO_LONG, "the path is full after %d passes", i);
        if (!draft_chain(self, error) ||
            !run_pass(self, self->length - 1, self->drafted + 1, error))
            return false;
    }
    return true;
}

int main(int argc, char **argv) {
    decoder self = {.length = argc - 4};
    if (self.length < 2 || self.length > MAX_BATCH_ROWS) return EXIT_USAGE;
    for (int i = 0; i < self.length; i++) self.path[i] = (bough_token)strtol(argv[i + 4], NULL, 10);
    const bough_model_options options = {argv[1], "f32", .threads = 1, .draft = argv[2]};
    bough_error error;
    self.model = bough_model_open(&options, &error);
    bool ok = self.model && decode(&self, (int)strtol(argv[3], NULL, 10), &error);
    bough_model_close(self.model);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}
