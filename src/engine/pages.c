#include "engine/pages.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/budget.h"

#include <inttypes.h>

int pages_needed(int positions) { return DIVIDE_UP(positions, PAGE_TOKENS); }

/* A page or a state is the model's and its drafter's together. */
static uint64_t page_bytes(const bough_model *model) {
    return model->device->page_bytes + (model->guesser ? model->guesser->page_bytes : 0);
}

static uint64_t state_bytes(const bough_model *model) {
    return model->device->state_bytes + (model->guesser ? model->guesser->state_bytes : 0);
}

static bool reserve(const bough_model *model, int pages, int states, bough_error *error) {
    return model->device->reserve(model->device, pages, states, error) &&
           (!model->guesser || model->guesser->reserve(model->guesser, pages, states, error));
}

static uint64_t room_beside(const bough_model *model, uint64_t taken, uint64_t free_memory) {
    uint64_t scratch = budget_scratch(&model->steps) + budget_activations(&model->draft_steps);
    return budget_room(free_memory, scratch + taken);
}

int pages_most_sequences(const bough_model *model, int context, int wanted, uint64_t free_memory) {
    if (!state_bytes(model)) return wanted;
    int positions = MIN(context > 0 ? context : LEAST_CONTEXT, model->info.context);
    uint64_t kv = (uint64_t)pages_needed(positions) * page_bytes(model);
    uint64_t states = room_beside(model, kv, free_memory) / state_bytes(model);
    return (int)MIN(MAX(states, 1), (uint64_t)wanted);
}

bool pages_open(page_pool *pool, const bough_model *model, int context, int sequences,
                uint64_t free_memory, bough_error *error) {
    *pool = (page_pool){0};
    int trained = model->info.context;
    if (!budget_check_range(context, trained, error)) return false;
    uint64_t room = room_beside(model, (uint64_t)sequences * state_bytes(model), free_memory);
    uint64_t affordable = room / page_bytes(model);
    if (!context) context = (int)MIN((uint64_t)trained, MAX(affordable, 1) * PAGE_TOKENS);
    uint64_t each = (uint64_t)pages_needed(context);
    if (each > affordable)
        return FAIL(error, BOUGH_NO_MEMORY,
                    "a context of %d tokens needs %" PRIu64 " MiB of memory, but only %" PRIu64
                    " MiB can be spared, enough for %" PRIu64 " tokens",
                    context, DIVIDE_UP(each * page_bytes(model), 1 << 20), room >> 20,
                    affordable * PAGE_TOKENS);

    int count = (int)MIN(MIN(each * (uint64_t)sequences, affordable), INT32_MAX);
    int32_t *stack = NEW_ARRAY(int32_t, (size_t)count + (size_t)sequences, error);
    if (!stack || !reserve(model, count, sequences, error)) {
        free(stack);
        return false;
    }
    for (int i = 0; i < count; i++) stack[i] = count - 1 - i;
    for (int i = 0; i < sequences; i++) stack[count + i] = sequences - 1 - i;
    *pool = (page_pool){model, context, stack, count, stack + count, sequences};
    return true;
}

void pages_close(page_pool *pool) {
    bough_error ignored; /* at worst the memory stays until the model closes */
    if (pool->model) reserve(pool->model, 0, 0, &ignored);
    free(pool->free);
    *pool = (page_pool){0};
}

bool pages_cover(page_pool *pool, page_list *list, int positions) {
    int needed = pages_needed(positions);
    if (needed - list->count > pool->free_count) return false;
    if (list->count == 0 && needed > 0) {
        INVARIANT(pool->free_state_count > 0);
        list->state = pool->free_states[--pool->free_state_count];
    }
    while (list->count < needed) list->pages[list->count++] = pool->free[--pool->free_count];
    return true;
}

void pages_trim(page_pool *pool, page_list *list, int positions) {
    while (list->count > pages_needed(positions))
        pool->free[pool->free_count++] = list->pages[--list->count];
}

void pages_release(page_pool *pool, page_list *list) {
    if (list->count) pool->free_states[pool->free_state_count++] = list->state;
    pages_trim(pool, list, 0);
}
