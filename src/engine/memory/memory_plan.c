#include "engine/memory/memory_plan.h"

#include "base/machine.h"
#include "base/units.h"
#include "engine/kv_cache/radix.h"
#include "engine/load/placement.h"
#include "engine/scheduler.h"

enum {
    /* By default at least FEW_PARALLEL requests run at once, and up to MANY_PARALLEL as long as
     * their states take at most 1/STATES_SHARE of the room. */
    FEW_PARALLEL = 4,
    MANY_PARALLEL = 16,
    STATES_SHARE = 8,
    LOOKUP_BYTES = 1 << 20, /* a running request's index for prompt lookup */
    CACHE_PAGES = 1 << 16,  /* four million tokens: a tiny model needs no more */
    SPARE_SHARE = 20,
    CONTEXT_BESIDE_TOWER = 16384, /* the default context shrinks no further for a vision tower */
};

/* Under a limit on address space, this much is left for threads' stacks and the heap, but never
 * more than half of it. */
static const uint64_t SPARE_ADDRESS_SPACE = (uint64_t)3 << 30;

/* What the system has beside the weights. */
typedef struct {
    uint64_t memory;
    uint64_t address_space; /* for pages and states, which reserve all of theirs at the start */
} system_room;

/* What a running request takes whatever its length. */
static uint64_t request_bytes(const bough_model *model) {
    return model->device->state_bytes + (model->draft_model ? model->draft_model->state_bytes : 0) +
           (uint64_t)model->info.vocabulary * sizeof(float) + LOOKUP_BYTES;
}

static uint64_t page_cost(const bough_model *model) {
    const kv_cache_config config = model_kv_cache_config(model);
    return pages_size(&config) + sizeof(radix_entry);
}

static bool pool_is_on_host(const bough_model *model) {
    const kv_cache_config config = model_kv_cache_config(model);
    return placement_pages_on_host(model->placed) || pages_filler_size(&config) > 0;
}

/* One limit on memory: a GPU's, the host's, the address space or the user's cap. It has `room`
 * bytes, of which each page and each running request take `page` and `request`. */
typedef struct {
    const char *name;
    uint64_t room, page, request;
} memory_domain;

typedef struct {
    memory_domain items[MAX_DEVICES + 3];
    int count;
} memory_domain_list;

static uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - MIN(taken, bytes); }

/* Unified memory counts against both the GPU and the host, but only once against the cap. */
static memory_domain_list domains_of(const bough_model *model, const memory_plan *memory,
                                     uint64_t allowed, system_room system) {
    const placement *placed = model->placed;
    memory_domain_list domains = {0};
    memory_domain all = {"memory", 0, page_cost(model), request_bytes(model)}, host = all;
    uint64_t encoders_on_host = memory->encoders;
    uint64_t with_head = memory->tower_on_cpu ? model->encoders.bytes : memory->encoders;
    for (const gpu_load *each = placed->gpus; each < placed->gpus + placed->gpu_count; each++) {
        const gpu_info *gpu = &each->device->gpu;
        uint64_t encoders = each->device == placed->shares[0].device ? with_head : 0;
        uint64_t room = budget_room(less(gpu->free_memory, each->needs.weights),
                                    each->needs.scratch + encoders);
        memory_domain own = {each->device->id, room, each->needs.kv * PAGE_TOKENS,
                             each->needs.state};
        domains.items[domains.count++] = own;
        if (gpu->unified) continue;
        host.page = less(host.page, own.page);
        host.request = less(host.request, own.request);
        encoders_on_host -= encoders;
    }
    host.room = budget_room(system.memory,
                            memory->scratch + less(encoders_on_host, model->encoders.bytes_loaded));
    domains.items[domains.count++] = host;
    domains.items[domains.count++] = (memory_domain){.name = "address space (ulimit -v or -d)",
                                                     .room = system.address_space,
                                                     .page = host.page,
                                                     .request = host.request};
    all.room = budget_room(less(allowed, memory->weights + memory->drafter),
                           memory->scratch + memory->encoders);
    if (allowed) domains.items[domains.count++] = all;
    return domains;
}

/* The result is lowered if the requests' states would leave no room for `positions` tokens of
 * KV. */
static int default_parallel(const memory_domain_list *domains, int positions) {
    uint64_t parallel = MANY_PARALLEL;
    for (const memory_domain *each = domains->items; each < domains->items + domains->count;
         each++) {
        if (!each->request) continue;
        uint64_t left = less(each->room, (uint64_t)pages_needed(positions) * each->page);
        uint64_t wanted = MAX(each->room / STATES_SHARE / each->request, FEW_PARALLEL);
        parallel = MIN(parallel, MIN(MAX(left / each->request, 1), wanted));
    }
    return (int)parallel;
}

static uint64_t room_for_pages(const memory_domain *own, int parallel) {
    return less(own->room, (uint64_t)parallel * own->request);
}

static uint64_t pages_in(const memory_domain *own, int parallel) {
    return own->page ? MIN(room_for_pages(own, parallel) / own->page, INT32_MAX) : INT32_MAX;
}

static bool share_room(memory_plan *memory, const bough_model *model,
                       const memory_domain_list *domains, bough_error *error) {
    const memory_domain *tightest = domains->items;
    for (const memory_domain *each = domains->items; each < domains->items + domains->count; each++)
        if (pages_in(each, memory->parallel) < pages_in(tightest, memory->parallel))
            tightest = each;
    uint64_t affordable = pages_in(tightest, memory->parallel);
    if (!memory->context)
        memory->context = (int)MIN((uint64_t)model->info.context, MAX(affordable, 1) * PAGE_TOKENS);
    uint64_t each = (uint64_t)pages_needed(memory->context);
    if (each > affordable)
        return FAIL(error, BOUGH_NO_MEMORY,
                    "a context of %d tokens needs %s of %s, but only %s can be spared, enough "
                    "for %d tokens",
                    memory->context, size_in_words(each * tightest->page).text, tightest->name,
                    size_in_words(room_for_pages(tightest, memory->parallel)).text,
                    (int)affordable * PAGE_TOKENS);
    memory->pages = (int)MIN(MAX(each * (uint64_t)memory->parallel, CACHE_PAGES), affordable);
    memory->states = (uint64_t)memory->parallel * request_bytes(model);
    memory->pool = (uint64_t)memory->pages * page_cost(model);
    return true;
}

/* The context that must fit: the user's, or the one that placement left room for, or else
 * LEAST_CONTEXT. */
static int protected_context(const bough_model *model, int asked) {
    if (asked) return asked;
    return model->placed->gpu_count ? model->placed->context
                                    : MIN(LEAST_CONTEXT, model->info.context);
}

typedef enum { WITHOUT_TOWER, TOWER_WITH_HEAD, TOWER_ON_CPU } tower_place;

static bool plan_beside(memory_plan *out, const bough_model *model, tower_place where,
                        const bough_engine_options *options, system_room system,
                        bough_error *error) {
    if (!budget_check_range(options->context, model->info.context, error)) return false;
    if (options->parallel < 0 || options->parallel > MAX_PARALLEL)
        return FAIL(error, BOUGH_INVALID, "parallel must be from 1 to %d, not %d", MAX_PARALLEL,
                    options->parallel);
    const backend *beside = model->draft_model ? model->draft_model->device : NULL;
    *out = (memory_plan){
        .context = options->context,
        .parallel = options->parallel,
        .weights = model->device->weight_bytes,
        .drafter = beside ? beside->weight_bytes : 0,
        .scratch = model->scratch_bytes,
        .encoders = model->encoders.bytes + (where == WITHOUT_TOWER ? 0 : model->tower->bytes),
        .tower_on_cpu = where == TOWER_ON_CPU,
        .spare = pool_is_on_host(model) ? system.memory / SPARE_SHARE : 0,
    };
    const memory_domain_list domains = domains_of(model, out, options->max_memory, system);
    if (!out->parallel)
        out->parallel = default_parallel(&domains, protected_context(model, out->context));
    return share_room(out, model, &domains, error);
}

static bool has_room_for_tower(memory_plan *out, const bough_model *model, tower_place where,
                               const bough_engine_options *options, system_room system) {
    int least =
        options->context ? options->context : MIN(CONTEXT_BESIDE_TOWER, model->info.context);
    bough_error ignored;
    return plan_beside(out, model, where, options, system, &ignored) && out->context >= least;
}

/* A tower's weights are mapped twice while they load: as read, and as the back end keeps them. */
static system_room find_room(uint64_t free_memory, uint64_t tower_bytes) {
    uint64_t left = less(machine_address_space_left(), 2 * tower_bytes);
    return (system_room){free_memory, left - MIN(left / 2, SPARE_ADDRESS_SPACE)};
}

bool memory_plan_make(memory_plan *out, const bough_model *model,
                      const bough_engine_options *options, uint64_t free_memory,
                      bough_error *error) {
    bool has_gpu = model->placed->gpu_count > 0;
    system_room with_tower = find_room(free_memory, model->tower ? model->tower->bytes : 0);
    bool has_vision =
        model->tower &&
        (has_room_for_tower(out, model, TOWER_WITH_HEAD, options, with_tower) ||
         (has_gpu && has_room_for_tower(out, model, TOWER_ON_CPU, options, with_tower)));
    if (!has_vision)
        return plan_beside(out, model, WITHOUT_TOWER, options, find_room(free_memory, 0), error);
    out->has_vision = true;
    if (has_gpu) return true; /* only pages in the host's memory can borrow the tower's */
    const bough_engine_options same = {out->context, out->parallel, options->max_memory};
    memory_plan text_only;
    if (!plan_beside(&text_only, model, WITHOUT_TOWER, &same, with_tower, error)) return false;
    out->loan = text_only.pages - out->pages;
    out->pages += out->loan;
    return true;
}
