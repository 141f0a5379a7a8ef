#include "models/builder.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>

enum { NAME_SIZE = 128 };

static const tensor *look_up(const builder *build, const char *name, char *full_name) {
    if (build->layer == NO_LAYER)
        snprintf(full_name, NAME_SIZE, "%s", name);
    else
        snprintf(full_name, NAME_SIZE, "blk.%d.%s", build->layer, name);
    return checkpoint_find(build->files, full_name);
}

const tensor *builder_find(const builder *build, const char *name) {
    char full_name[NAME_SIZE];
    return look_up(build, name, full_name);
}

static weight_id append(builder *build, plan_weight weight) {
    plan *out = build->out;
    build->failed = build->failed || !GROW(out->weights, build->weight_capacity,
                                           out->weight_count + 1, build->error);
    if (build->failed) return 0;
    out->weights[out->weight_count++] = weight;
    return (weight_id)out->weight_count;
}

static bool add_weight(builder *build, const char *name, int64_t rows, int columns, int matrices,
                       weight_id *id) {
    char full_name[NAME_SIZE];
    const tensor *source = look_up(build, name, full_name);
    if (!source) return FAIL(build->error, BOUGH_INVALID, "tensor %s is missing", full_name);
    if (source->rows != rows || source->columns != columns)
        return FAIL(build->error, BOUGH_INVALID,
                    "tensor %s is %" PRId64 " x %" PRId64 ", but the config calls for %" PRId64
                    " x %d",
                    full_name, source->rows, source->columns, rows, columns);
    const plan *out = build->out;
    size_t index = 0;
    while (index < out->weight_count && out->weights[index].source != source) index++;
    *id = index < out->weight_count
              ? (weight_id)index + 1
              : append(build, (plan_weight){source, matrices ? source->type : TYPE_F32, matrices});
    return *id != 0;
}

static weight_id bind(builder *build, const char *name, int64_t rows, int columns, int matrices) {
    weight_id id = 0;
    build->failed = build->failed || !add_weight(build, name, rows, columns, matrices, &id);
    return id;
}

weight_id bind_matrices(builder *build, const char *name, int count, int rows, int columns) {
    return bind(build, name, (int64_t)count * rows, columns, count);
}

weight_id bind_table(builder *build, const char *name, int rows, int columns) {
    return bind(build, name, rows, columns, 0);
}

weight_id bind_on_host(builder *build, const char *name, int rows, int columns) {
    weight_id id = bind_matrices(build, name, 1, rows, columns);
    if (id) build->out->weights[id - 1].on_host = true;
    return id;
}

weight_id borrow(builder *build, weight_id lent, int gap_start, int gap_rows) {
    plan_weight weight = build->target->weights[lent - 1];
    weight.borrowed = lent;
    weight.gap_start = gap_start;
    weight.gap_rows = gap_rows;
    return append(build, weight);
}

product bind_product(builder *build, const char *name, buffer_id in, buffer_id out) {
    const int *widths = build->out->widths;
    char field[NAME_SIZE / 2];
    snprintf(field, sizeof field, "%s.weight", name);
    product bound = {bind_matrices(build, field, 1, widths[out], widths[in]), .out = out};
    snprintf(field, sizeof field, "%s.bias", name);
    if (builder_has(build, field)) bound.bias = bind_vector(build, field, widths[out]);
    return bound;
}

void leave_unbound(builder *build, const char *prefix) {
    size_t used = 0;
    while (used < MAX_UNBOUND && build->unbound[used]) used++;
    INVARIANT(used < MAX_UNBOUND);
    build->unbound[used] = prefix;
}

bool may_be_unbound(const builder *build, const tensor *source) {
    for (size_t i = 0; i < MAX_UNBOUND && build->unbound[i]; i++)
        if (slice_starts_with(slice_of(source->name), build->unbound[i])) return true;
    return false;
}

void emit(builder *build, step next) {
    next.layer = build->layer;
    next.skipped = build->skipped;
    plan *out = build->out;
    build->failed =
        build->failed || !GROW(out->steps, build->step_capacity, out->step_count + 1, build->error);
    if (!build->failed) out->steps[out->step_count++] = next;
}
