#include "checkpoint/tensors/tensor_map.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "checkpoint/formats/mlx.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    tensor_map *table;
    tensor_index *stored;
    const model_config *config;
    const model_layout *layout;
    bool tied, adds_one;
    bough_error *error;
} listing;

static bool identify(const listing *list, const stored_tensor *stored, tensor_identity *out) {
    return names_identify(stored->name, list->config->family, list->layout->tower,
                          list->layout->in_folder, out);
}

static bool identify_mtp(const listing *list, const stored_tensor *stored, tensor_identity *out) {
    const model_config *config = list->config;
    int block =
        config->draft.kind == NETWORK_MTP ? config->draft.hidden_state_layers[0] : config->layers;
    return names_identify_mtp(stored->name, config->family, block, list->layout->in_folder, out);
}

static bool holds_mtp(const listing *list) {
    tensor_identity identity;
    for (size_t i = 0; list->config->family->mtp.build && i < list->stored->count; i++)
        if (identify_mtp(list, &list->stored->tensors[i], &identity) &&
            identity.part != PART_UNUSED)
            return true;
    return false;
}

static const stored_tensor *find_part(const listing *list, tensor_part part) {
    tensor_identity identity;
    for (size_t i = 0; i < list->stored->count; i++)
        if (identify(list, &list->stored->tensors[i], &identity) && identity.part == part)
            return &list->stored->tensors[i];
    return NULL;
}

/* A missing output head is an error unless the config allows tied embeddings. */
static bool decide_head(listing *list) {
    bool has_head = find_part(list, PART_HEAD) != NULL;
    const stored_tensor *embedding = find_part(list, PART_EMBEDDING);
    list->tied = list->layout->tied || !has_head;
    return has_head || list->layout->may_tie || !embedding ||
           FAIL(list->error, BOUGH_INVALID,
                "%s: tensor lm_head.weight is missing, and tie_word_embeddings is not set",
                embedding->in->path);
}

/* Whether 1 must still be added to the norm weights that are stored minus 1. MLX has already added
 * it if it has transposed Qwen's convolution kernel from [C, 1, taps] to [C, taps, 1]. */
static bool ones_are_due(const listing *list) {
    const stored_tensor *kernel = find_part(list, PART_CONVOLUTION);
    return list->layout->in_folder && (!kernel || kernel->columns != 1);
}

static bool push(const listing *list, const tensor_map_entry *entry) {
    tensor_map *table = list->table;
    if (!GROW(table->entries, table->capacity, table->count + 1, list->error)) return false;
    table->entries[table->count++] = *entry;
    return true;
}

static void rename_entry(tensor_map_entry *entry, const char *stem, const char *ending) {
    tensor_identity *identity = &entry->identity;
    snprintf(identity->name, sizeof identity->name, "blk.%d.%s%s", identity->layer, stem, ending);
}

/* Checks that the rows, or a vector's values, come in whole runs. */
static bool check_runs(const listing *list, const stored_tensor *stored, int run,
                       const char *what) {
    bool is_vector = stored->rows == 1;
    if ((is_vector ? stored->columns : stored->rows) % run)
        return FAIL(list->error, BOUGH_INVALID, "tensor %s is not a whole number of %s of %d",
                    stored->name, what, run);
    return !is_vector || type_is_float(stored->type) ||
           FAIL(list->error, BOUGH_UNSUPPORTED, "tensor %s is a quantised vector", stored->name);
}

/* Splits a stored tensor into two, which alternate in it in runs of `run` rows, or of `run` values
 * in a vector. */
static bool push_pair(const listing *list, tensor_map_entry entry, int run, const char *what,
                      const char *const stems[2]) {
    if (!check_runs(list, entry.stored, 2 * run, what)) return false;
    bool is_vector = entry.weights.rows == 1;
    bool is_bias = slice_ends_with(slice_of(entry.identity.name), ".bias");
    entry.source.run = (size_t)(is_vector ? run : run * entry.weights.columns);
    *(is_vector ? &entry.weights.columns : &entry.weights.rows) /= 2;
    for (; entry.source.turn < 2; entry.source.turn++) {
        rename_entry(&entry, stems[entry.source.turn], is_bias ? ".bias" : ".weight");
        if (!push(list, &entry)) return false;
    }
    return true;
}

static bool push_thirds(const listing *list, tensor_map_entry entry) {
    static const char *const stems[] = {"attn_q", "attn_k", "attn_v"};
    if (!check_runs(list, entry.stored, 3 * list->config->hidden, "Q, K and V blocks"))
        return false;
    bool is_bias = slice_ends_with(slice_of(entry.identity.name), ".bias");
    *(entry.weights.rows == 1 ? &entry.weights.columns : &entry.weights.rows) /= 3;
    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        entry.source.skipped = i * (size_t)(entry.weights.rows * entry.weights.columns);
        rename_entry(&entry, stems[i], is_bias ? ".bias" : ".weight");
        if (!push(list, &entry)) return false;
    }
    return true;
}

/* A third axis is allowed only for stacked experts, or as the axis of length 1 in a convolution's
 * kernel. */
static bool check_axes(const listing *list, tensor_map_entry *entry) {
    const stored_tensor *stored = entry->stored;
    const tensor_identity *identity = &entry->identity;
    bool stacked = identity->of_experts && identity->expert < 0;
    if (identity->of_experts && list->config->experts.count == 0)
        return FAIL(list->error, BOUGH_INVALID,
                    "tensor %s belongs to experts, but the model has none", stored->name);
    if (stored->rank < 3 || identity->part == PART_BASE_KERNEL ||
        identity->part == PART_PATCH_KERNEL)
        return true;
    bool is_kernel = identity->part == PART_CONVOLUTION && type_is_float(stored->type);
    if (stored->rank > 3 || (!stacked && !is_kernel))
        return FAIL(list->error, BOUGH_INVALID, "tensor %s should not have %zu dimensions",
                    stored->name, stored->rank);
    if (stacked)
        return stored->outermost == list->config->experts.count ||
               FAIL(list->error, BOUGH_INVALID,
                    "tensor %s holds %" PRId64 " experts, but the config calls for %d",
                    stored->name, stored->outermost, list->config->experts.count);
    entry->weights.rows = stored->outermost;
    entry->weights.columns *= stored->rows / stored->outermost;
    return true;
}

static bool add_identified(const listing *list, const stored_tensor *stored,
                           const tensor_identity *identity) {
    int head_size = list->config->head_size;
    tensor_part part = identity->part;
    tensor_map_entry entry = {*identity,
                              .weights = {NULL, stored->type, stored->rows, stored->columns},
                              .stored = stored};
    if (!check_axes(list, &entry)) return false;
    if (part == PART_GATE_UP)
        return push_pair(list, entry, list->config->experts.width, "experts",
                         (const char *[]){"ffn_gate_exps", "ffn_up_exps"});
    if (part == PART_QUERY_GATE)
        return push_pair(list, entry, head_size, "heads", (const char *[]){"attn_q", "attn_gate"});
    if (part == PART_FUSED_QKV) return push_thirds(list, entry);
    bool rotated = part == PART_QUERY || part == PART_KEY || part == PART_HEAD_NORM;
    if (rotated && list->config->family->gguf_interleaves && !list->layout->in_folder) {
        if (!check_runs(list, stored, head_size, "heads")) return false;
        entry.source.interleaved = (size_t)head_size;
    }
    if (part == PART_EMBEDDING && list->tied) entry.identity.part = PART_HEAD;
    if (identity->centred && list->adds_one) entry.source.change = CHANGE_ADD_ONE;
    if (part == PART_DECAY_RATE && list->layout->in_folder)
        entry.source.change = CHANGE_NEGATED_EXP;
    return push(list, &entry);
}

static int input_width(const model_config *config, tensor_input input) {
    const tower_config *tower = &config->tower;
    switch (input) {
    case INPUT_ATTENDED: return config->heads * config->head_size;
    case INPUT_RECURRED: return config->recurrent.value_heads * config->recurrent.value_size;
    case INPUT_INNER: return config->feed_forward;
    case INPUT_EXPERT: return config->experts.width;
    case INPUT_SHARED_EXPERT: return config->experts.shared_width;
    case INPUT_HIDDEN_STATES: return config->draft.target_layer_count * config->hidden;
    case INPUT_PAIR: return 2 * config->hidden;
    case INPUT_RANK: return config->draft.selector_rank + config->draft.markov_rank;
    case INPUT_PATCH: return tower->frames * 3 * tower->patch * tower->patch;
    case INPUT_MERGED: return 4 * config->hidden;
    case INPUT_MERGED_INNER: return 4 * config->feed_forward;
    case INPUT_SHUFFLED: return tower->cell * tower->cell * config->hidden;
    case INPUT_ADAPTER: return tower->adapter;
    default: return config->hidden;
    }
}

static bool unpack(const listing *list, stored_tensor *stored, const tensor_identity *identity) {
    if (!list->layout->packed)
        return FAIL(list->error, BOUGH_INVALID,
                    "tensor %s has type U32, but config.json has no quantization", stored->name);
    return mlx_unpack(list->stored, stored, input_width(list->config, identity->input),
                      list->error);
}

static bool add_stored(const listing *list, stored_tensor *stored) {
    if (mlx_is_companion(list->stored, stored)) return true;
    const model_config *config = list->config;
    tensor_identity identity;
    bool known =
        (config->draft.kind == NETWORK_MTP ? identify_mtp : identify)(list, stored, &identity);
    if (identity.layer >= config->layers + list->layout->draft_layers)
        return FAIL(list->error, BOUGH_INVALID, "tensor %s lies beyond the model's %d layers",
                    stored->name, config->layers);
    if (identity.layer >= config->layers) return true;
    if (!known)
        return FAIL(list->error, BOUGH_UNSUPPORTED, "tensor %s is not part of a %s model",
                    stored->name, config->architecture);
    if (identity.part == PART_UNUSED || (identity.part == PART_HEAD && list->tied)) return true;
    return (!stored->is_words || unpack(list, stored, &identity)) &&
           add_identified(list, stored, &identity);
}

/* Where the Q and K norms have no weights and the queries are then scaled, GGUF stores constant
 * norm weights. The same are made up here for a folder. */
static bool add_head_norms(const listing *list) {
    if (!list->layout->in_folder || list->layout->query_scale == 0) return true;
    tensor_map_entry entry = {{.expert = -1},
                              .weights = {NULL, TYPE_F32, 1, list->config->head_size}};
    for (int i = 0; i < 2 * list->config->layers; i++) {
        entry.identity.layer = i / 2;
        entry.source.constant = i % 2 ? 1 : list->layout->query_scale;
        rename_entry(&entry, i % 2 ? "attn_k_norm" : "attn_q_norm", ".weight");
        if (!push(list, &entry)) return false;
    }
    return true;
}

/* An entry starts with its name, so a bare name serves as a key too. */
static int by_name(const void *left, const void *right) { return strcmp(left, right); }
_Static_assert(offsetof(tensor_map_entry, identity.name) == 0,
               "by_name reads an entry as its name");

static int by_name_and_expert(const void *left, const void *right) {
    const tensor_map_entry *a = left, *b = right;
    int order = by_name(a, b);
    return order ? order : a->identity.expert - b->identity.expert;
}

/* Entries may share a name only if there is one for each expert, all of one type and shape. */
static bool check_pieces(const listing *list, const tensor_map_entry *first, size_t count) {
    const char *name = first->identity.name;
    if (first->identity.expert < 0)
        return count == 1 || FAIL(list->error, BOUGH_INVALID, "tensor %s is stored twice", name);
    int experts = list->config->experts.count, found = 0;
    while ((size_t)found < count && first[found].identity.expert == found) found++;
    if (found != experts || count != (size_t)experts)
        return FAIL(list->error, BOUGH_INVALID,
                    "tensor %s needs one part for each of %d experts; expert %d breaks that", name,
                    experts, MIN(found, experts));
    for (const tensor_map_entry *each = first; each < first + count; each++) {
        INVARIANT(each->stored); /* only a head norm has no stored tensor */
        if (each->stored->type != first->stored->type ||
            each->stored->rows != first->stored->rows ||
            each->stored->columns != first->stored->columns)
            return FAIL(list->error, BOUGH_INVALID, "tensors %s and %s differ in type or shape",
                        first->stored->name, each->stored->name);
    }
    return true;
}

/* Sorts the entries, and merges those that share a name. */
static bool join_pieces(const listing *list) {
    tensor_map *table = list->table;
    tensor_map_entry *all = table->entries;
    size_t total = table->count;
    table->pieces = NEW_ARRAY(const stored_tensor *, total, list->error);
    if (!table->pieces) return false;
    if (total > 0) qsort(all, total, sizeof *all, by_name_and_expert);
    table->count = 0;
    for (size_t first = 0, end = 0; first < total; first = end) {
        for (; end < total && by_name(&all[first], &all[end]) == 0; end++)
            table->pieces[end] = all[end].stored;
        const stored_tensor *named = all[first].stored ? all[first].stored : all[end - 1].stored;
        if (named && !check_pieces(list, &all[first], end - first))
            return FAIL_IN(list->error, "%s", named->in->path);
        tensor_map_entry *joined = &all[table->count++];
        *joined = all[first];
        joined->source.pieces = table->pieces + first;
        joined->source.piece_count = joined->stored ? end - first : 0;
        joined->weights.rows *= (int64_t)(end - first);
        joined->weights.name = joined->identity.name;
        joined->weights.source = &joined->source;
    }
    return true;
}

static bool choose_types(const listing *list, const quant_preset *wanted) {
    for (size_t i = 0; i < list->table->count; i++) {
        tensor_map_entry *entry = &list->table->entries[i];
        if (entry->source.change != CHANGE_NONE)
            entry->weights.type = TYPE_F32;
        else if (wanted && entry->stored &&
                 !quant_preset_apply(wanted, &entry->identity, list->config, &entry->weights,
                                     list->error))
            return FAIL_IN(list->error, "%s", entry->stored->in->path);
    }
    return true;
}

bool tensor_map_build(tensor_map *table, tensor_index *stored, const model_config *config,
                      const model_layout *layout, const quant_preset *wanted, bough_error *error) {
    listing list = {table, stored, config, layout, .error = error};
    list.adds_one = ones_are_due(&list);
    table->has_mtp = holds_mtp(&list);
    if (!decide_head(&list)) return false;
    for (size_t i = 0; i < stored->count; i++)
        if (!add_stored(&list, &stored->tensors[i]))
            return FAIL_IN(error, "%s", stored->tensors[i].in->path);
    return add_head_norms(&list) && join_pieces(&list) && choose_types(&list, wanted);
}

tensor_map_entry *tensor_map_entry_named(const tensor_map *table, const char *name) {
    if (table->count == 0) return NULL;
    return bsearch(name, table->entries, table->count, sizeof *table->entries, by_name);
}

const tensor *tensor_map_find(const tensor_map *table, const char *name) {
    const tensor_map_entry *found = tensor_map_entry_named(table, name);
    return found ? &found->weights : NULL;
}

void tensor_map_free(tensor_map *table) {
    free(table->entries);
    free((void *)table->pieces);
}
