#include "engine/memory/budget.h"

#include "base/buffer.h"
#include "base/numbers.h"
#include "base/units.h"

enum {
    REQUESTS_BYTES = 32 << 20, /* for the requests in flight */
    HEADROOM_SHARE = 10,       /* the system keeps 1/10 of the memory that the weights leave */
};

budget budget_from(memory_needs needs) {
    return (budget){.weights = needs.weights,
                    .scratch = needs.scratch,
                    .state = needs.state,
                    .kv = DIVIDE_UP(needs.page, PAGE_TOKENS)};
}

budget budget_of(const plan *steps, int context) {
    budget needs = budget_from(device_needs(&ANY_CPU, steps));
    needs.weights += budget_host_weights(steps);
    needs.scratch += REQUESTS_BYTES;
    needs.context = context;
    return needs;
}

uint64_t budget_scratch(const plan *steps) { return budget_of(steps, 0).scratch; }

uint64_t budget_host_weights(const plan *steps) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < steps->weight_count; i++) {
        const plan_weight *weight = &steps->weights[i];
        if (weight->on_host && weight->source)
            bytes +=
                (uint64_t)weight->source->rows * type_bytes(weight->type, weight->source->columns);
    }
    return bytes;
}

uint64_t budget_encoder(const device_info *device, const plan *steps) {
    const int *widths = steps->widths;
    int rows = steps->encoder.most_rows;
    /* The engine holds one piece's inputs, and the whole job's RoPE angles and outputs. */
    uint64_t inputs =
        (uint64_t)MAX_BATCH_ROWS * (widths[BUFFER_RESIDUAL] + widths[BUFFER_FEATURES]);
    uint64_t angles = (uint64_t)rows * steps->encoder.head_size;
    uint64_t outputs = (uint64_t)encoder_rows_at(steps, (int)steps->step_count - 1, rows) *
                       widths[steps->encoder.output];
    const memory_needs needs = device_needs(device, steps);
    return needs.weights + needs.scratch + budget_host_weights(steps) +
           (inputs + angles + outputs) * sizeof(float);
}

static uint64_t left_after(uint64_t bytes, uint64_t taken) { return bytes - MIN(taken, bytes); }

uint64_t budget_room(uint64_t free_memory, uint64_t scratch) {
    return left_after(free_memory - free_memory / HEADROOM_SHARE, scratch);
}

static int context_beside(const budget *needs, uint64_t states, uint64_t free_memory) {
    uint64_t room = budget_room(left_after(free_memory, needs->weights), needs->scratch);
    if (!needs->kv) return room > states ? needs->context : 0;
    uint64_t pages = left_after(room, states) / (needs->kv * PAGE_TOKENS);
    return (int)MIN(MIN(pages, INT32_MAX) * PAGE_TOKENS, (uint64_t)needs->context);
}

int budget_context(const budget *needs, uint64_t free_memory) {
    return context_beside(needs, needs->state, free_memory);
}

bool budget_fits(const budget *needs, int context, int requests, uint64_t free_memory) {
    return context <= context_beside(needs, (uint64_t)MAX(requests, 1) * needs->state, free_memory);
}

uint64_t budget_total(const budget *needs, int context, int requests) {
    uint64_t running = needs->scratch + (uint64_t)requests * needs->state +
                       ROUND_UP((uint64_t)context, PAGE_TOKENS) * needs->kv;
    return needs->weights + running + running / (HEADROOM_SHARE - 1);
}

bool budget_check_range(int context, int trained, bough_error *error) {
    return (context >= 0 && context <= trained) ||
           FAIL(error, BOUGH_INVALID,
                "a context of %d tokens is outside this model's range of 1 to %d", context,
                trained);
}

static void add_line(buffer *out, const char *name, uint64_t bytes) {
    buffer_format(out, "\n  %-12s %8s", name, size_in_words(bytes).text);
}

bool budget_check(const budget *needs, const bough_engine_options *asked, uint64_t free_memory,
                  bough_error *error) {
    if (!budget_check_range(asked->context, needs->context, error)) return false;
    bool capped = asked->max_memory && asked->max_memory <= free_memory;
    if (capped) free_memory = asked->max_memory;
    int context = asked->context ? asked->context : MIN(LEAST_CONTEXT, needs->context);
    int requests = MAX(asked->parallel, 1);
    uint64_t states = (uint64_t)requests * needs->state;
    int possible = context_beside(needs, states, free_memory);
    if (context <= possible) return true;

    uint64_t kv = ROUND_UP((uint64_t)context, PAGE_TOKENS) * needs->kv;
    uint64_t total = budget_total(needs, context, requests);
    buffer text = {0};
    add_line(&text, "weights", needs->weights);
    add_line(&text, "scratch", needs->scratch);
    add_line(&text, "fixed state", states);
    buffer_format(&text, "  for %d request%s", requests, requests == 1 ? "" : "s");
    add_line(&text, "KV cache", kv);
    buffer_format(&text, "  for %d tokens", context);
    add_line(&text, "headroom", total - needs->weights - needs->scratch - states - kv);
    if (possible) buffer_format(&text, "\nA context of %d tokens would fit.", possible);
    error_set(error, BOUGH_NO_MEMORY,
              "the model needs %s of memory, but only %s is %s:%s\nUse a smaller model or "
              "quantisation%s, or %s.",
              size_in_words(total).text, size_in_words(free_memory).text,
              capped ? "allowed" : "free", buffer_view(&text).data,
              requests > 1 && states ? ", run fewer requests at once" : "",
              capped ? "allow more" : "close other programs");
    buffer_free(&text);
    return false;
}
