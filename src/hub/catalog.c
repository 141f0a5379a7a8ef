#include "hub/catalog.h"

#include "base/numbers.h"

#include <stdio.h>
#include <strings.h>

enum { MIB = 1 << 20, SCRATCH_BYTES = 384 * MIB /* covers each of these models */ };
static const double DRAFTER_BITS = 5; /* for each weight, once quantised at load */

/* The KV cache bytes per token in q8_0, the default for quantised weights. `heads` counts the KV
 * heads of all layers. */
#define KV(heads, head_size) ((heads)*2 * ((head_size) + sizeof(float)))

/* clang-format off */
static const catalog_entry ENTRIES[] = {
    {"qwen3.8-27b", "unsloth/Qwen3.8-27B-GGUF",
     .parameters = 26.9e9, .kv_bytes = KV(64, 256), .state_bytes = 150 * MIB,
     .context = 262144, .useful_context = 32768,
     .drafter = {"incoai/Qwen3.8-27B-DFlash2", 1.92e9, .kv_bytes = KV(40, 128), 4 * MIB}},
    {"qwen3.6-35b-a3b", "unsloth/Qwen3.6-35B-A3B-GGUF",
     .parameters = 34.7e9, .kv_bytes = KV(20, 256), .state_bytes = 63 * MIB,
     .context = 262144, .useful_context = 32768,
     .drafter = {"incoai/Qwen3.6-35B-A3B-DFlash2", 0.53e9, .kv_bytes = KV(48, 128), 3 * MIB}},
    /* The official GGUF files are avoided: the chat template of those in the repository's root has
     * thinking turned off. */
    {"minicpm-v-4.7", "bartowski/MiniCPM-V-4.7-35B-A3B-GGUF",
     .parameters = 34.7e9, .kv_bytes = KV(20, 256), .state_bytes = 63 * MIB,
     .context = 262144, .useful_context = 32768,
     .drafter = {"openbmb/MiniCPM-V-4.7-35B-A3B-DSpark", 0.39e9, .kv_bytes = KV(20, 128), 2 * MIB}},
    {"muse-glimmer", "unsloth/Muse-Glimmer-30B-GGUF",
     .parameters = 27.9e9, .kv_bytes = KV(26, 128), .state_bytes = 53 * MIB,
     .context = 131072, .useful_context = 32768,
     .drafter = {"z-lab/Muse-Glimmer-30B-DFlash2", 2.77e9, .kv_bytes = KV(40, 128), 5 * MIB}},
    {"nanbeige", "bartowski/Nanbeige_Nanbeige4.3-33B-GGUF",
     .parameters = 33.1e9, .kv_bytes = KV(416, 128),
     .context = 524288, .useful_context = 16384,
     .drafter = {"ProCreations/Nanbeige4.3-33B-DFlash2", 0.98e9, .kv_bytes = KV(12, 128), 3 * MIB}},
    {"granite-3.3-2b", "ibm-granite/granite-3.3-2b-instruct", .quant = "q8_0",
     .parameters = 2.53e9, .kv_bytes = KV(320, 64),
     .context = 131072, .useful_context = 16384},
    {"qwen3.5-9b", "unsloth/Qwen3.5-9B-GGUF",
     .parameters = 8.95e9, .kv_bytes = KV(32, 256), .state_bytes = 51 * MIB,
     .context = 262144, .useful_context = 32768},
    {"qwen3.5-4b", "unsloth/Qwen3.5-4B-GGUF",
     .parameters = 4.21e9, .kv_bytes = KV(32, 256), .state_bytes = 51 * MIB,
     .context = 262144, .useful_context = 32768,
     .drafter = {"z-lab/Qwen3.5-4B-DFlash", 0.63e9, .kv_bytes = KV(48, 128), 3 * MIB}},
    {"qwen3.5-2b", "unsloth/Qwen3.5-2B-GGUF",
     .parameters = 1.88e9, .kv_bytes = KV(12, 256), .state_bytes = 20 * MIB,
     .context = 262144, .useful_context = 32768},
    {"qwen3.5-0.8b", "unsloth/Qwen3.5-0.8B-GGUF",
     .parameters = 0.75e9, .kv_bytes = KV(12, 256), .state_bytes = 20 * MIB,
     .context = 262144, .useful_context = 32768},
    /* q5_k is the smallest preset whose KL divergence from the stored weights is within 0.02. */
    {"smollm3", "HuggingFaceTB/SmolLM3-3B", .quant = "q5_k",
     .parameters = 3.08e9, .kv_bytes = KV(144, 128),
     .context = 65536, .useful_context = 16384},
    {"granite-3.1-1b-a400m", "ibm-granite/granite-3.1-1b-a400m-instruct", .quant = "q8_0",
     .parameters = 1.33e9, .kv_bytes = KV(192, 64),
     .context = 131072, .useful_context = 16384},
    {"smolvlm", "HuggingFaceTB/SmolVLM-256M-Instruct", .quant = "q8_0",
     .parameters = 0.163e9, .kv_bytes = KV(90, 64),
     .context = 8192, .useful_context = 8192},
    {"smollm2", "HuggingFaceTB/SmolLM2-1.7B-Instruct", .quant = "q4_k",
     .parameters = 1.71e9, .kv_bytes = KV(768, 64),
     .context = 8192, .useful_context = 8192,
     .drafter = {"HuggingFaceTB/SmolLM2-135M-Instruct", 0.135e9, .state_bytes = 24 * MIB}},
};
/* clang-format on */

/* Typical bits per weight, averaged over a whole file. */
static const struct {
    const char *label;
    double bits;
    const char *preset; /* that makes the same from safetensors; NULL if none does */
} USUAL[] = {
    {"Q8_0", 8.5, "q8_0"},   {"Q6_K", 6.6, "q6_k"}, {"Q5_K_M", 5.7, "q5_k"},
    {"Q4_K_M", 4.9, "q4_k"}, {"IQ4_XS", 4.3},       {"Q3_K_M", 3.9},
    {"IQ3_XXS", 3.2},        {"IQ2_M", 2.8},        {"IQ2_XXS", 2.3},
};

const catalog_entry *catalog_at(size_t index) {
    return index < COUNT_OF(ENTRIES) ? &ENTRIES[index] : NULL;
}

static bool starts_like(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0;
}

const catalog_entry *catalog_find(const char *name) {
    size_t length = strcspn(name, ":");
    if (name[length] && !name[length + 1]) return NULL;
    for (size_t i = 0; i < COUNT_OF(ENTRIES); i++)
        if (strlen(ENTRIES[i].alias) == length && starts_like(name, ENTRIES[i].alias))
            return &ENTRIES[i];
    return NULL;
}

const catalog_entry *catalog_find_repo(slice repo) {
    for (size_t i = 0; i < COUNT_OF(ENTRIES); i++)
        if (slice_is(repo, ENTRIES[i].repo)) return &ENTRIES[i];
    return NULL;
}

const char *catalog_drafter_of(const char *repo) {
    const catalog_entry *entry = catalog_find_repo(slice_of(repo));
    return entry ? entry->drafter.repo : NULL;
}

void catalog_write_aliases(buffer *out) {
    for (size_t i = 0; i < COUNT_OF(ENTRIES); i++)
        buffer_format(out, "%s%s", i ? ", " : "", ENTRIES[i].alias);
}

budget catalog_budget(const catalog_entry *entry, uint64_t weights) {
    const catalog_drafter *drafter = &entry->drafter;
    return (budget){weights + (uint64_t)(drafter->parameters * DRAFTER_BITS / 8), SCRATCH_BYTES,
                    entry->state_bytes + drafter->state_bytes, entry->kv_bytes + drafter->kv_bytes,
                    entry->context};
}

catalog_entry catalog_without_drafter(const catalog_entry *entry) {
    catalog_entry alone = *entry;
    alone.drafter = (catalog_drafter){0};
    return alone;
}

int catalog_context(const catalog_entry *entry, uint64_t weights, uint64_t free_memory,
                    bool *drafted) {
    catalog_entry alone = catalog_without_drafter(entry);
    budget both = catalog_budget(entry, weights), model = catalog_budget(&alone, weights);
    *drafted = entry->drafter.repo && budget_context(&both, free_memory) >= LEAST_CONTEXT;
    return budget_context(*drafted ? &both : &model, free_memory);
}

/* ---- Choosing ---- */

static uint64_t memory_for_bits(const catalog_entry *entry, double bits, int context) {
    budget needs = catalog_budget(entry, (uint64_t)(entry->parameters * bits / 8));
    return budget_total(&needs, context, 1);
}

static double preset_bits(const char *preset) {
    size_t i = 0;
    while (USUAL[i].preset && strcmp(USUAL[i].preset, preset) != 0) i++;
    INVARIANT(USUAL[i].preset);
    return USUAL[i].bits;
}

/* Each layer on the CPU slows down a GPU run, so host memory is counted only if the entry's preset,
 * or else a 4-bit quantisation, would not fit on the GPUs. */
uint64_t catalog_memory(const catalog_entry *entry, int context, uint64_t gpu_memory,
                        uint64_t free_memory) {
    static const double LEAST_BITS = 4.3, SPILLED_BITS = 5.1;
    if (!gpu_memory) return free_memory;
    double least = entry->quant ? preset_bits(entry->quant) : LEAST_BITS;
    if (gpu_memory >= memory_for_bits(entry, least, context)) return gpu_memory;
    return MIN(memory_for_bits(entry, entry->quant ? least : SPILLED_BITS, context), free_memory);
}

static bool is_one_of(const catalog_offer *offer, const char *const *starts) {
    const char *type = offer->label + (starts_like(offer->label, "UD-") ? 3 : 0);
    while (*starts && !starts_like(type, *starts)) starts++;
    return *starts != NULL;
}

bool catalog_is_nearly_lossless(const catalog_offer *offer) {
    return is_one_of(offer, (const char *const[]){"Q8_", "BF16", "F16", "F32", NULL});
}

/* Among these types, a larger file is a better one. That is not so for the outdated types: Q4_1 is
 * larger than Q4_K_M, and worse. */
static bool is_current(const catalog_offer *offer) {
    return catalog_is_nearly_lossless(offer) ||
           is_one_of(offer,
                     (const char *const[]){"IQ", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", NULL});
}

const catalog_offer *catalog_choose(const catalog_entry *entry, const catalog_offer *offers,
                                    size_t count, int context, uint64_t free_memory) {
    uint64_t ceiling = UINT64_MAX;
    bool any_current = false;
    for (const catalog_offer *each = offers; each < offers + count; each++) {
        if (catalog_is_nearly_lossless(each)) ceiling = MIN(ceiling, each->bytes);
        any_current |= is_current(each) && !catalog_is_nearly_lossless(each);
    }
    const catalog_offer *best = NULL, *smallest = NULL;
    for (const catalog_offer *each = offers; each < offers + count; each++) {
        if (each->bytes > ceiling || (any_current && !is_current(each))) continue;
        budget needs = catalog_budget(entry, each->bytes);
        bool fits = budget_context(&needs, free_memory) >= context;
        if (fits && (!best || each->bytes > best->bytes)) best = each;
        if (!smallest || each->bytes < smallest->bytes) smallest = each;
    }
    INVARIANT(smallest);
    return best ? best : smallest;
}

catalog_offer catalog_estimate(const catalog_entry *entry, int context, uint64_t free_memory) {
    catalog_offer offers[COUNT_OF(USUAL)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(USUAL); i++) {
        const char *label = entry->quant ? USUAL[i].preset : USUAL[i].label;
        if (!label || (entry->quant && USUAL[i].bits > preset_bits(entry->quant))) continue;
        offers[count].bytes = (uint64_t)(entry->parameters * USUAL[i].bits / 8);
        snprintf(offers[count++].label, sizeof offers->label, "%s", label);
    }
    return *catalog_choose(entry, offers, count, context, free_memory);
}
