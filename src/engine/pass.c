#include "engine/pass.h"

#include "base/numbers.h"

static draft_sequence sequence_of(const bough_request *request) {
    return (draft_sequence){request->path, request->length, request->sequence.kv.pages,
                            request->sequence.kv.state};
}

/* ---- Drafting ---- */

/* A draft tree may need one more page, which is freed again after the pass if it stays unused. */
static sequence_draft *draft_for(pass *self, bough_request *request) {
    sequence_cover(self->cache, &request->sequence, request->sequence.computed + MAX_DRAFT_NODES);
    draft_request asked = {sequence_of(request), &request->options.sampling,
                           constraint_grammar(&request->constraint),
                           request->sequence.kv.count * PAGE_TOKENS - request->sequence.computed,
                           request->limit - request->length};
    return speculator_add(self->drafting, &asked);
}

/* Drafts for every decoding request. Returns whether every row of the pass wants logits, so that
 * its time can train the cost model. */
static bool draft_all(pass *self) {
    const scheduled_batch *shares = &self->plan;
    int rows = 0;
    int64_t positions = 0;
    for (int i = 0; i < shares->count; i++) {
        bough_request *request = shares->items[i].request;
        kv_sequence *sequence = &request->sequence;
        if (self->drafting && sequence->moved)
            speculator_restart(self->drafting, sequence->kv.state, request->scope.words[0]);
        sequence->moved = false;
        self->drafts[i] = NULL;
        rows += shares->items[i].rows;
        positions += sequence->computed;
    }
    if (!self->drafts_allowed || !shares->decoding ||
        !speculator_begin(self->drafting, rows, (int)(positions / shares->count)))
        return false;
    for (int i = 0; i < shares->decoding; i++)
        self->drafts[i] = draft_for(self, shares->items[i].request);
    bough_error error;
    if (speculator_share(self->drafting, &error)) return shares->decoding == shares->count;
    for (int i = 0; i < shares->decoding; i++) {
        self->drafts[i] = NULL;
        request_fail(shares->items[i].request, &error);
    }
    return false;
}

/* ---- The batch ---- */

static int add_row(pass *self, int position, bough_token token, int parent, bool wants_logits) {
    const bough_request *request = self->plan.items[self->work.sequence_count].request;
    int row = self->work.row_count++;
    self->rows[row] = (batch_row){token, self->work.sequence_count, parent, wants_logits};
    multimodal_place(&request->multimodal, position, &self->plan.current_image,
                     self->model->config.hidden, &self->rows[row]);
    return row;
}

static void add_chain(pass *self, const bough_request *request, int rows) {
    int first = request->sequence.computed;
    for (int at = first, row = -1; at < first + rows; at++)
        row = add_row(self, at, request->path[at], row, request_wants_logits(request, at));
}

/* Adds the tree's rows depth first, with the likeliest child first. The likeliest branch's KV is
 * then stored where it will stay. Most rows also directly follow their parents, which is fastest
 * for recurrent layers. */
static void add_tree(pass *self, const sequence_draft *draft, int anchor) {
    const tree_node *nodes = draft->tree.nodes;
    int stack[MAX_DRAFT_NODES] = {0}, row_of[MAX_DRAFT_NODES];
    for (int waiting = 1; waiting > 0;) {
        int node = stack[--waiting];
        int parent = node ? row_of[nodes[node].parent] : -1;
        row_of[node] = add_row(self, anchor + nodes[node].depth, nodes[node].token, parent, true);
        self->row_nodes[row_of[node]] = node;
        for (int child = draft->tree.size - 1; child > node; child--)
            if (nodes[child].parent == node) stack[waiting++] = child;
    }
}

static void lay_out(pass *self) {
    self->work = (batch){.rows = self->rows, .sequences = self->sequences};
    for (int i = 0; i < self->plan.count; i++, self->work.sequence_count++) {
        const bough_request *request = self->plan.items[i].request;
        const sequence_draft *draft = self->drafts[i];
        self->sequences[i] =
            (batch_sequence){request->sequence.computed, request->sequence.kv.pages,
                             request->sequence.kv.state, !draft || draft->tree.size == 1};
        if (draft)
            add_tree(self, draft, request->sequence.computed);
        else
            add_chain(self, request, self->plan.items[i].rows);
    }
}

/* ---- After the model has run ---- */

/* One sequence's rows in the batch, and those of them that are accepted. */
typedef struct {
    bough_request *request;
    int first, end;
    const float *logits; /* of its first row that has any */
    int kept[MAX_BATCH_ROWS], count;
} outcome;

/* Verifies a draft tree. It samples exactly as plain decoding would, and continues for as long as
 * the tree has a row for the token just sampled. */
static void walk_tree(pass *self, sequence_draft *draft, outcome *out) {
    bough_request *request = out->request;
    for (int row = out->first; row < out->end;) {
        out->kept[out->count++] = row;
        size_t at = (size_t)(row - out->first) * (size_t)self->model->info.vocabulary;
        bough_token token =
            request_advance(request, &self->picker, out->logits + at, request->length - 1);
        if (request->over) break;
        speculator_learn(draft, self->row_nodes[row], token);
        int parent = row++;
        while (row < out->end &&
               (self->rows[row].parent != parent || self->rows[row].token != token))
            row++;
        request->drafted[request->length - 1] = row < out->end;
    }
    request->usage.drafted += draft->tree.size - 1;
    request->usage.accepted += out->count - 1;
}

static void keep_chain(pass *self, outcome *out) {
    for (int row = out->first; row < out->end; row++) out->kept[out->count++] = row;
    bough_request *request = out->request;
    const float *logits = out->logits;
    for (int i = 0; i < out->count && !request->over; i++) {
        if (!self->rows[out->first + i].wants_logits) continue;
        request_advance(request, &self->picker, logits, request->sequence.computed + i);
        logits += self->model->info.vocabulary;
    }
}

static void commit(pass *self, const outcome *out) {
    bough_request *request = out->request;
    backend *device = self->model->device;
    device->commit(device, &self->work, out->kept[out->count - 1]);
    int first = request->sequence.computed;
    request->sequence.computed += out->count;
    drafter *draft_model = self->model->draft_model;
    draft_sequence sequence = sequence_of(request);
    bough_error error;
    if (draft_model &&
        !draft_model->follow(draft_model, &sequence, first, out->kept, out->count, &error))
        request_fail(request, &error);
}

/* Returns the logits of the next sequence. */
static const float *conclude(pass *self, int index, int first_row, int end, const float *logits) {
    INVARIANT(first_row < end);
    outcome out;
    out.request = self->plan.items[index].request;
    out.first = first_row;
    out.end = end;
    out.logits = logits;
    out.count = 0;
    sequence_draft *draft = self->drafts[index];
    if (!out.request->over) {
        out.request->usage.reply_passes += index < self->plan.decoding;
        if (draft)
            walk_tree(self, draft, &out);
        else
            keep_chain(self, &out);
        commit(self, &out);
    }
    int rows = 0;
    for (int row = first_row; row < end; row++) rows += self->rows[row].wants_logits;
    return logits + (size_t)rows * (size_t)self->model->info.vocabulary;
}

static void finish_request(pass *self, bough_request *request) {
    int prompt = (int)request->options.prompt_count;
    if (self->drafting && request->over && !request->options.no_cache)
        speculator_remember(self->drafting, request->sequence.kv.state, request->path + prompt,
                            request->length - prompt);
}

void pass_run(pass *self) {
    bool timed = draft_all(self);
    lay_out(self);
    backend *device = self->model->device;
    bough_error error;
    double start = timed ? self->drafting->forest.clock() : 0;
    const float *logits = device->run(device, &self->work, &error);
    if (timed && logits)
        speculator_timed(self->drafting, self->work.row_count,
                         self->drafting->forest.clock() - start);
    for (int i = 0, row = 0; i < self->plan.count; i++) {
        int end = row + (self->drafts[i] ? self->drafts[i]->tree.size : self->plan.items[i].rows);
        if (logits)
            logits = conclude(self, i, row, end, logits);
        else
            request_fail(self->plan.items[i].request, &error);
        finish_request(self, self->plan.items[i].request);
        row = end;
    }
}
