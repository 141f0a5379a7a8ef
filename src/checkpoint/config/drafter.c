#include "checkpoint/config/drafter.h"

#include "base/memory.h"
#include "base/numbers.h"

void drafter_from_trunk(model_config *config) {
    config->draft = (draft_config){NETWORK_MTP, 1, {config->layers}};
    config->layers = 1;
    config->layer_kinds[0] = LAYER_ATTENTION;
}

/* Reads the d2t map. A folder stores each token minus its row's index; GGUF stores the token. */
static bool read_map(const stored_tensor *map, bool relative, bough_token *tokens,
                     bough_error *error) {
    enum { CHUNK = 1024 };
    uint8_t bytes[CHUNK * sizeof(int64_t)];
    size_t count = (size_t)map->columns / 2;
    for (size_t i = 0; i < count; i++) {
        if (i % CHUNK == 0 &&
            !tensor_index_read(map, 2 * i, 2 * MIN(count - i, CHUNK), bytes, error))
            return false;
        uint64_t token = store_number(bytes + i % CHUNK * 8, 8) + (relative ? i : 0);
        if (token >= MAX_VOCABULARY)
            return FAIL(error, BOUGH_INVALID, "%s: item %zu of tensor %s stands for no token",
                        map->in->path, i, map->name);
        tokens[i] = (bough_token)token;
    }
    return true;
}

bool drafter_read_tokens(const tensor_index *stored, model_config *config, model_layout *layout,
                         bough_token **tokens, bough_error *error) {
    if (config->draft.kind != NETWORK_BLOCK) return true;
    const stored_tensor *map = tensor_index_find(stored, TOKEN_MAP);
    layout->tied = !map;
    if (!map) return true;
    if (map->type != TYPE_F32 || map->is_words || map->rows != 1 || map->columns % 2 ||
        map->columns / 2 > MAX_VOCABULARY)
        return FAIL(error, BOUGH_INVALID, "%s: tensor %s must be a list of at most %d I64 values",
                    map->in->path, map->name, MAX_VOCABULARY);
    config->draft.scored = (int)(map->columns / 2);
    *tokens = NEW_ARRAY(bough_token, (size_t)config->draft.scored, error);
    return *tokens && read_map(map, layout->in_folder, *tokens, error);
}
