/* The draft model sees only a path's first tokens and its latest ones, as if they were adjacent. A
 * long prompt therefore costs it no more than a short one, and prompt lookup covers what lies
 * further back. The latest tokens start after the last image, which it cannot process.
 *
 * It prefills nothing until it is asked for a tree, and it keeps its KV for a follow-up request. */
#include "engine/speculative/small_model.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/speculative/branches.h"
#include "engine/speculative/candidates.h"

enum {
    HEAD = 4,   /* the first tokens, which serve as attention sinks */
    TAIL = 384, /* the latest tokens that it prefills when starting afresh */
    FEW_ROWS = 16,
    DEPTH = 12,
    SEQUENCE_PAGES = SMALL_MODEL_SLOTS / PAGE_TOKENS,
};

typedef struct {
    int length;     /* committed slots */
    int skipped;    /* slot s holds position s + skipped, unless it is in the head */
    bool inherited; /* from an earlier sequence, and not yet compared with the path */
    bough_token tokens[SMALL_MODEL_SLOTS];
} draft_context;

typedef struct {
    drafter base;
    int vocabulary;
    int longest;             /* the most slots that a path may take, which leaves room for a tree */
    draft_context *contexts; /* [state] */
    int32_t *pages;          /* [state][SEQUENCE_PAGES] */
    scores row;
    draft_sequence current[MAX_DRAFT_TREES];
    batch work; /* its next pass */
    batch_row rows[MAX_BATCH_ROWS];
    batch_sequence places[MAX_DRAFT_TREES];
} small_model;

static bool reserve(drafter *self, int pages, int states, bough_error *error) {
    (void)pages;
    small_model *model = (small_model *)self;
    free(model->contexts);
    free(model->pages);
    int count = states * SEQUENCE_PAGES;
    model->contexts = NEW_ARRAY(draft_context, (size_t)states, error);
    model->pages = NEW_ARRAY(int32_t, (size_t)count, error);
    if (!model->contexts || !model->pages) return false;
    for (int i = 0; i < count; i++) model->pages[i] = i;
    return self->device->reserve(self->device, count, states, error);
}

static void restart(drafter *self, int state) {
    ((small_model *)self)->contexts[state].inherited = true;
}

static void forget(drafter *self, int state) { ((small_model *)self)->contexts[state].length = 0; }

static int position_of(const draft_context *held, int slot) {
    return slot < HEAD ? slot : slot + held->skipped;
}

/* Keeps the slots that match the new path. A model with recurrent or sliding-window state cannot
 * roll back, so it keeps all or nothing. */
static void inherit(const small_model *model, const draft_sequence *sequence, draft_context *held) {
    int same = 0;
    while (same < held->length && position_of(held, same) < sequence->length - 1 &&
           held->tokens[same] == sequence->path[position_of(held, same)])
        same++;
    bool usable = same > HEAD && (same == held->length || !model->base.device->state_bytes);
    held->length = usable ? same : 0;
    held->skipped = usable ? held->skipped : 0;
    held->inherited = false;
}

static bool follow(drafter *self, const draft_sequence *sequence, int first, const int *rows,
                   int count, bough_error *error) {
    (void)self, (void)sequence, (void)first, (void)rows, (void)count, (void)error;
    return true;
}

static bool flush(drafter *self, const draft_sequence *sequence, bough_error *error) {
    (void)self, (void)sequence, (void)error;
    return true;
}

static bough_token own_token(const small_model *model, bough_token token) {
    return token >= 0 && token < model->vocabulary ? token : 0;
}

static int uncomputed(const small_model *model, const draft_sequence *sequence) {
    const draft_context *held = &model->contexts[sequence->state];
    return sequence->length - held->skipped - held->length;
}

static void add_place(small_model *model, const draft_sequence *sequence, bool settled) {
    int state = sequence->state;
    model->places[model->work.sequence_count++] = (batch_sequence){
        model->contexts[state].length, model->pages + state * SEQUENCE_PAGES, state, settled};
}

/* Adds the path's next tokens to the pass, which will commit them. */
static void add_path(small_model *model, const draft_sequence *sequence, int count) {
    draft_context *held = &model->contexts[sequence->state];
    batch *work = &model->work;
    for (int i = 0, slot = held->length; i < count; i++, slot++, work->row_count++) {
        bough_token token = held->tokens[slot] = sequence->path[position_of(held, slot)];
        model->rows[work->row_count] = (batch_row){own_token(model, token), work->sequence_count,
                                                   i ? work->row_count - 1 : -1};
    }
    model->rows[work->row_count - 1].wants_logits = count == uncomputed(model, sequence);
    add_place(model, sequence, true);
}

/* Only the path is ever committed, so recurrent models never have to roll back. Instead, each pass
 * runs the wanted nodes' ancestors again. */
static void add_branches(small_model *model, const draft_query *query) {
    batch *work = &model->work;
    int row_nodes[MAX_BATCH_ROWS], row = work->row_count;
    work->row_count = branches_as_rows(query, 1, work->sequence_count, model->rows, row, row_nodes);
    for (; row < work->row_count; row++)
        model->rows[row].token = own_token(model, model->rows[row].token);
    add_place(model, &model->current[query->tree], false);
}

/* Runs what was added, and empties the pass. */
static const float *run_pass(small_model *model, bough_error *error) {
    backend *device = model->base.device;
    batch *work = &model->work;
    const float *logits = device->run(device, work, error);
    for (int row = 0; logits && row < work->row_count; row++) {
        int sequence = model->rows[row].sequence;
        if (!model->places[sequence].settled) continue;
        model->contexts[model->places[sequence].state].length++;
        if (row + 1 == work->row_count || model->rows[row + 1].sequence != sequence)
            device->commit(device, work, row);
    }
    work->row_count = work->sequence_count = 0;
    return logits;
}

/* The position after the last image's row among the path's last `count`, or 0. */
static int image_end(const draft_sequence *sequence, int count) {
    for (int at = sequence->length; at > MAX(sequence->length - count, 0); at--)
        if (sequence->path[at - 1] == IMAGE_ROW) return at;
    return 0;
}

/* Starts afresh, from the path's latest tokens, if what is held cannot be continued. */
static void choose_context(small_model *model, const draft_sequence *sequence) {
    draft_context *held = &model->contexts[sequence->state];
    if (held->inherited) inherit(model, sequence, held);
    int fresh = MIN(HEAD + TAIL, model->longest), waiting = uncomputed(model, sequence);
    if (waiting < 1 || waiting > fresh || held->length + waiting > model->longest ||
        image_end(sequence, waiting)) {
        int skipped = MAX(sequence->length - fresh, image_end(sequence, fresh) - HEAD);
        *held = (draft_context){0, MAX(skipped, 0)};
    }
}

/* Catches up with the paths. If only a few of a path's tokens are missing, they go in the anchors'
 * pass instead. */
static bool start(drafter *self, const draft_sequence *sequences, int count, bough_error *error) {
    small_model *model = (small_model *)self;
    for (int i = 0; i < count; i++) {
        model->current[i] = sequences[i];
        choose_context(model, &sequences[i]);
        int missing = uncomputed(model, &sequences[i]);
        if (missing <= MIN(FEW_ROWS, MAX_BATCH_ROWS / count)) continue;
        if (model->work.row_count + missing > MAX_BATCH_ROWS && !run_pass(model, error))
            return false;
        add_path(model, &sequences[i], missing - 1);
    }
    return !model->work.row_count || run_pass(model, error);
}

static bool expand(drafter *self, const draft_query *queries, int count, bough_error *error) {
    small_model *model = (small_model *)self;
    for (const draft_query *query = queries; query < queries + count; query++) {
        const draft_sequence *sequence = &model->current[query->tree];
        if (query->first == 0)
            add_path(model, sequence, uncomputed(model, sequence));
        else
            add_branches(model, query);
    }
    const float *logits = run_pass(model, error);
    for (const draft_query *query = queries; logits && query < queries + count; query++)
        for (int i = 0; i < query->count; i++, logits += model->vocabulary)
            candidates_from_logits(&model->row, logits, &query->out[i]);
    return logits != NULL;
}

static void close_model(drafter *self) {
    small_model *model = (small_model *)self;
    self->device->close(self->device);
    scores_close(&model->row);
    free(model->contexts);
    free(model->pages);
    free(model);
}

drafter *small_model_open(backend *device, int vocabulary, int context, bough_error *error) {
    small_model *model = NEW(small_model, error);
    if (!model) {
        device->close(device);
        return NULL;
    }
    model->base = (drafter){
        .kind = "model",
        .device = device,
        .depth = DEPTH,
        .stepwise = true,
        .state_bytes = device->state_bytes + SEQUENCE_PAGES * device->page_bytes,
        .reserve = reserve,
        .restart = restart,
        .forget = forget,
        .follow = follow,
        .flush = flush,
        .start = start,
        .expand = expand,
        .close = close_model,
    };
    model->work = (batch){.rows = model->rows, .sequences = model->places};
    model->vocabulary = vocabulary;
    model->longest = MAX(MIN(context, SMALL_MODEL_SLOTS) - MAX_DRAFT_NODES, 2 * HEAD);
    if (scores_open(&model->row, vocabulary, error)) return &model->base;
    close_model(&model->base);
    return NULL;
}
