#include "engine/memory_plan.h"

#include "base/units.h"
#include "engine/budget.h"
#include "engine/cache/radix.h"
#include "engine/scheduler.h"

enum {
    /* By default this many requests run at once, or more while their states take a small share. */
    FEW_PARALLEL = 4,
    MANY_PARALLEL = 16,
    STATES_SHARE = 8,
    LOOKUP_BYTES = 1 << 20, /* a running request's index of its text */
    CACHE_PAGES = 1 << 16,  /* four million tokens: a tiny model needs no more */
    SPARE_SHARE = 20,
    CONTEXT_BESIDE_TOWER = 16384, /* the default context shrinks no further to make room for one */
};

/* What a running request takes whatever its length. */
static uint64_t request_bytes(const bough_model *model) {
    return model->device->state_bytes + (model->guesser ? model->guesser->state_bytes : 0) +
           (uint64_t)model->info.vocabulary * sizeof(float) + LOOKUP_BYTES;
}

static uint64_t page_cost(const bough_model *model) {
    return pages_size(model) + sizeof(radix_entry);
}

/* States never crowd out the context that was asked for, or the least useful one. */
static int default_parallel(const bough_model *model, int context, uint64_t room) {
    int positions = MIN(context ? context : LEAST_CONTEXT, model->info.context);
    uint64_t kv = MIN((uint64_t)pages_needed(positions) * page_cost(model), room);
    uint64_t each = request_bytes(model), fitting = MAX((room - kv) / each, 1);
    uint64_t wanted = MIN(MAX(room / STATES_SHARE / each, FEW_PARALLEL), MANY_PARALLEL);
    return (int)MIN(fitting, wanted);
}

static bool share_room(memory_plan *memory, const bough_model *model, uint64_t room,
                       bough_error *error) {
    memory->states = (uint64_t)memory->parallel * request_bytes(model);
    room -= MIN(memory->states, room);
    uint64_t affordable = MIN(room / page_cost(model), INT32_MAX);
    if (!memory->context)
        memory->context = (int)MIN((uint64_t)model->info.context, MAX(affordable, 1) * PAGE_TOKENS);
    uint64_t each = (uint64_t)pages_needed(memory->context);
    if (each > affordable)
        return FAIL(error, BOUGH_NO_MEMORY,
                    "a context of %d tokens needs %s of memory, but only %s can be spared, enough "
                    "for %d tokens",
                    memory->context, size_in_words(each * page_cost(model)).text,
                    size_in_words(room).text, (int)affordable * PAGE_TOKENS);
    memory->pages = (int)MIN(MAX(each * (uint64_t)memory->parallel, CACHE_PAGES), affordable);
    memory->pool = (uint64_t)memory->pages * page_cost(model);
    return true;
}

static bool plan_beside(memory_plan *out, const bough_model *model, uint64_t tower_bytes,
                        const bough_engine_options *options, uint64_t free_memory,
                        bough_error *error) {
    if (!budget_check_range(options->context, model->info.context, error)) return false;
    if (options->parallel < 0 || options->parallel > MAX_PARALLEL)
        return FAIL(error, BOUGH_INVALID, "parallel must be from 1 to %d, not %d", MAX_PARALLEL,
                    options->parallel);
    const backend *beside = model->guesser ? model->guesser->device : NULL;
    *out = (memory_plan){
        .context = options->context,
        .parallel = options->parallel,
        .weights = model->device->weight_bytes,
        .drafter = beside ? beside->weight_bytes : 0,
        .scratch = budget_scratch(&model->steps) + budget_activations(&model->draft_steps),
        .encoders = model->encoder_bytes + tower_bytes,
        .spare = free_memory / SPARE_SHARE,
    };
    uint64_t allowed = options->max_memory, loaded = out->weights + out->drafter;
    if (allowed) free_memory = MIN(free_memory, allowed - MIN(loaded, allowed));
    uint64_t room = budget_room(free_memory, out->scratch + out->encoders);
    if (!out->parallel) out->parallel = default_parallel(model, out->context, room);
    return share_room(out, model, room, error);
}

bool memory_plan_make(memory_plan *out, const bough_model *model,
                      const bough_engine_options *options, uint64_t free_memory,
                      bough_error *error) {
    int least =
        options->context ? options->context : MIN(CONTEXT_BESIDE_TOWER, model->info.context);
    if (!model->tower ||
        !plan_beside(out, model, model->tower->bytes, options, free_memory, error) ||
        out->context < least)
        return plan_beside(out, model, 0, options, free_memory, error);
    const bough_engine_options same = {out->context, out->parallel, options->max_memory};
    memory_plan blind;
    if (!plan_beside(&blind, model, 0, &same, free_memory, error)) return false;
    out->sees = true;
    /* Only the host's pages can be handed back. */
    out->loan = out->spare ? blind.pages - out->pages : 0;
    out->pages += out->loan;
    return true;
}
