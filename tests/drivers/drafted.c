/* drafted MODEL DRAFT SEED
 * Checks that replies, logprobs and every logit have the same bits with a drafter as with none, and
 * prints what was covered as JSON. A random model's drafter is never right, so an informer slips
 * the true token in among its candidates; with a clock that runs at random, that makes random
 * trees. */
#include "../devices.h"
#include "../kv_types.h"
#include "../random.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "cli/cli.h"
#include "engine/engine.h"
#include "engine/load/model.h"

#include <stdio.h>

enum { JOBS = 6, CONTEXT = 448, LONGEST_REPLY = 90, TOP = 3, FIRST_WORD = 10 };

typedef struct {
    bough_logprob logprobs[LONGEST_REPLY][1 + TOP];
    char text[LONGEST_REPLY * 32];
    bough_finish finish;
    int tokens;
} reply;

/* Its first token is FIRST_WORD + its number. */
typedef struct {
    bough_request_options options;
    bough_token path[CONTEXT + MAX_DRAFT_NODES];
    const char *stop;
    char stop_text[8];
    reply plain;
    float *logits; /* [position][vocabulary], from the plain run */
} job;

static job jobs[JOBS];
static uint64_t dice; /* once a request is out, the engine's thread alone */
static int vocabulary;
static struct { int compared, off_path, drafted, accepted, stopped; } covered;

/* ---- Watching the model's passes ---- */

static float *(*real_run)(backend *self, const batch *work, bough_error *error);
static job *watched; /* the only request that runs, or NULL */
static bool recording;
static double seconds;

static double random_clock(void) { return seconds; }

static void check_row(int position, const float *logits) {
    float *kept = watched->logits + (size_t)position * vocabulary;
    size_t bytes = (size_t)vocabulary * sizeof *logits;
    if (recording) memcpy(kept, logits, bytes);
    INVARIANT(memcmp((const void *)kept, (const void *)logits, bytes) == 0);
    covered.compared += !recording;
}

static float *watched_run(backend *self, const batch *work, bough_error *error) {
    seconds += 1 + 0.02 * random_below(&dice, 3 * work->row_count);
    float *all = real_run(self, work, error), *logits = all;
    int positions[MAX_BATCH_ROWS]; /* -1 off the true path */
    for (int i = 0; all && watched && i < work->row_count; i++) {
        batch_row row = work->rows[i];
        int before = row.parent < 0 ? work->sequences[0].length - 1 : positions[row.parent];
        bool true_line = row.parent < 0 || before >= 0;
        positions[i] =
            recording || (true_line && row.token == watched->path[before + 1]) ? before + 1 : -1;
        if (!row.wants_logits) continue;
        int end = (int)watched->options.prompt_count + watched->plain.tokens - 1;
        if (recording || (positions[i] >= 0 && positions[i] < end)) check_row(positions[i], logits);
        covered.off_path += positions[i] < 0;
        logits += vocabulary;
    }
    return all;
}

/* ---- The informer, which stands in the real drafter's own functions ---- */

static drafter real;
static draft_sequence current[MAX_DRAFT_TREES];

static bool start_informed(drafter *self, const draft_sequence *sequences, int count,
                           bough_error *error) {
    memcpy(current, sequences, (size_t)count * sizeof *sequences);
    return real.start(self, sequences, count, error);
}

static void inform(const draft_query *query) {
    const draft_sequence *sequence = &current[query->tree];
    const bough_token *truth = jobs[sequence->path[0] - FIRST_WORD].path + sequence->length;
    for (candidates *next = query->out; next < query->out + query->count; next++) {
        next->count = MIN(next->count, 3);
        bough_token token = truth[query->nodes[query->first + (next - query->out)].depth];
        bool known = random_below(&dice, 8) == 0;
        for (int i = 0; i < next->count; i++) {
            next->items[i].probability = 0.5F / (float)(1 + i);
            known = known || next->items[i].token == token;
        }
        if (!known && next->count)
            next->items[MAX(random_below(&dice, 2 * next->count) - next->count, 0)].token = token;
    }
}

static bool expand_informed(drafter *self, const draft_query *queries, int count,
                            bough_error *error) {
    if (!real.expand(self, queries, count, error)) return false;
    for (int i = 0; i < count; i++) inform(&queries[i]);
    return true;
}

/* ---- Requests ---- */

/* Prompts repeat a few words, which gives look-up much to say. Some replies end at the context. */
static void make_job(int number) {
    job *made = &jobs[number];
    int length = number == 0 ? CONTEXT - 40 : 1 + random_below(&dice, 300);
    for (int i = 0; i < length; i++)
        made->path[i] = FIRST_WORD + (i ? random_below(&dice, 12) : number);
    made->options = (bough_request_options){made->path,
                                            (size_t)length,
                                            LONGEST_REPLY - number,
                                            .ignore_eos = number != 1,
                                            .logprobs = true,
                                            TOP};
    if (number % 3)
        made->options.sampling = (bough_sampling){
            0.3F * (float)number, number % 2 * 30, 0.9F, 0.01F, 1.1F, 16, 0.2F, 0.1F, dice};
}

static bool read_reply(bough_request *request, reply *out, bough_error *error) {
    if (!request) return false;
    memset(out, 0, sizeof *out);
    bough_event event = {BOUGH_EVENT_TOKEN};
    for (size_t length = 0, count = 0; event.kind == BOUGH_EVENT_TOKEN; length += event.length) {
        bough_next(request, -1, &event);
        memcpy(out->text + length, event.text, event.length);
        if (event.kind != BOUGH_EVENT_TOKEN) continue;
        out->logprobs[count][0] = event.chosen;
        memcpy(out->logprobs[count++] + 1, event.top, TOP * sizeof *event.top);
    }
    out->finish = event.finish;
    out->tokens = event.usage.reply_tokens;
    covered.drafted += event.usage.drafted;
    covered.accepted += event.usage.accepted;
    if (event.kind == BOUGH_EVENT_ERROR) *error = *event.error;
    bough_request_close(request);
    return event.kind == BOUGH_EVENT_DONE;
}

/* Takes a stop string from the middle of the reply: two ASCII characters, if it has them. */
static void add_stop(job *plain) {
    const char *text = plain->plain.text;
    for (size_t at = strlen(text) / 2; text[at] && !plain->stop; at++) {
        if ((text[at] | text[at + 1]) & 0x80 || !text[at + 1]) continue;
        plain->stop = memcpy(plain->stop_text, text + at, 2);
        plain->options.stop = &plain->stop;
        plain->options.stop_count = 1;
    }
}

static bool record(bough_engine *engine, bough_error *error) {
    for (watched = jobs; watched < jobs + JOBS; watched++) {
        watched->logits = NEW_ARRAY(float, (size_t)CONTEXT *vocabulary, error);
        const bough_request_options *options = &watched->options;
        for (int run = 0; run < (watched - jobs < 4 ? 1 : 2); run++) {
            if (run) add_stop(watched);
            if (!watched->logits ||
                !read_reply(bough_submit(engine, options, error), &watched->plain, error))
                return false;
        }
        for (size_t i = 0; i < LONGEST_REPLY && options->prompt_count + i < CONTEXT; i++)
            watched->path[options->prompt_count + i] = watched->plain.logprobs[i][0].token;
        covered.stopped += watched->plain.finish == BOUGH_FINISH_STOP;
    }
    return true;
}

static bool check_reply(bough_request *request, const job *asked, bough_error *error) {
    static reply drafted;
    return read_reply(request, &drafted, error) &&
           (memcmp((const void *)&drafted, (const void *)&asked->plain, sizeof drafted) == 0 ||
            FAIL(error, BOUGH_INVALID, "reply %d differs", (int)(asked - jobs)));
}

/* Each alone, then all at once; by then look-up remembers the replies. */
static bool replay(bough_engine *engine, bough_error *error) {
    for (watched = jobs; watched < jobs + JOBS; watched++)
        if (!check_reply(bough_submit(engine, &watched->options, error), watched, error))
            return false;
    watched = NULL;
    bough_request *requests[JOBS];
    for (int i = 0; i < JOBS; i++) requests[i] = bough_submit(engine, &jobs[i].options, error);
    bool ok = true;
    for (int i = 0; i < JOBS; i++) ok = check_reply(requests[i], &jobs[i], error) && ok;
    return ok;
}

static bool run_jobs(const char *path, const char *draft, bough_error *error) {
    recording = strcmp(draft, "off") == 0;
    bough_model_options options = with_kv_types(
        (bough_model_options){path, .device = named_device(), .threads = recording ? 1 : 2,
                              .draft = draft, .shader_folder = getenv("SHADERS")});
    bough_model *model = bough_model_open(&options, error);
    if (!model) return false;
    vocabulary = model->info.vocabulary;
    real_run = model->device->run;
    model->device->run = watched_run;
    if (model->draft_model) {
        real = *model->draft_model;
        model->draft_model->start = start_informed;
        model->draft_model->expand = expand_informed;
    }
    if (!recording) printf("{\"kind\": \"%s\", ", model->info.draft);
    bough_engine *engine = bough_engine_start(model, &(bough_engine_options){CONTEXT, 3}, error);
    if (engine) engine_set_clock(engine, random_clock);
    bool ok = engine && (recording ? record : replay)(engine, error);
    bough_engine_stop(engine);
    bough_model_close(model);
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 4) return EXIT_USAGE;
    dice = strtoull(argv[3], NULL, 10);
    for (int i = 0; i < JOBS; i++) make_job(i);
    bough_error error;
    bool ok = run_jobs(argv[1], "off", &error) && run_jobs(argv[1], argv[2], &error);
    for (int i = 0; i < JOBS; i++) free(jobs[i].logits);
    if (!ok) return cli_fail(&error);
    printf(
        "\"compared\": %d, \"off_path\": %d, \"drafted\": %d, \"accepted\": %d, \"stopped\": %d}\n",
        covered.compared, covered.off_path, covered.drafted, covered.accepted, covered.stopped);
    return EXIT_SUCCESS;
}
