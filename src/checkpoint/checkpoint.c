#include "checkpoint/checkpoint.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "checkpoint/config/drafter.h"
#include "checkpoint/config/generation.h"
#include "checkpoint/config/sentence_transformers.h"
#include "checkpoint/config/settings.h"
#include "checkpoint/formats/gguf_parts.h"
#include "checkpoint/formats/safetensors.h"
#include "checkpoint/tensors/tensor_map.h"
#include "checkpoint/tower/tower_config.h"
#include "checkpoint/tower/tower_tensors.h"

struct checkpoint {
    gguf *metadata;
    char *folder;
    tensor_index stored;
    model_config config;
    model_layout layout;
    text_config text;
    tensor_map table;
    const quant_preset *wanted;
    bough_token *scored_tokens;
    bool has_tower;
    patch_kernel kernel; /* a tower's */
};

static bool open_gguf(checkpoint *files, const family_registry *known, const char *path,
                      bough_error *error) {
    files->metadata = gguf_open_first_part(path, &files->stored, error);
    if (!files->metadata) return false;
    const char *first = files->stored.files[0].path;
    /* The family is checked first, since "unknown family" is a clearer error than one about a
     * tensor of that family. */
    const model_family *family = config_gguf_family(known, files->metadata, error);
    if (!family) return FAIL_IN(error, "%s", first);
    if (!gguf_list_parts(files->metadata, &files->stored, error)) return false;
    return (config_from_gguf(files->metadata, family, &files->stored, &files->config,
                             &files->layout, error) &&
            generation_from_gguf(files->metadata, files->config.vocabulary, &files->text, error)) ||
           FAIL_IN(error, "%s", first);
}

static bool open_folder(checkpoint *files, const family_registry *known, const char *path,
                        bough_error *error) {
    files->folder = memory_text(path, strlen(path), error);
    json *root = NULL;
    bool ok =
        files->folder && settings_load(path, "config.json", &root, error) &&
        (root || FAIL(error, BOUGH_NOT_FOUND,
                      "%s has no config.json; name a safetensors folder or a GGUF file", path)) &&
        (config_from_json(known, root, &files->config, &files->layout, error) ||
         FAIL_IN(error, "%s/config.json", path)) &&
        (files->config.embedding.pooling
             ? sentence_transformers_read(path, &files->config, error)
             : generation_from_folder(path, root, files->config.vocabulary, &files->text, error));
    files->has_tower = tower_in_config(known, root) != NULL;
    json_free(root);
    return ok && safetensors_list(path, files->layout.packed, &files->stored, error);
}

static checkpoint *open_network(const family_registry *known, const char *path, const char *quant,
                                const file_opener *opener, bool mtp, bough_error *error) {
    const quant_preset *wanted = quant ? quant_preset_find(quant, error) : NULL;
    checkpoint *files = wanted || !quant ? NEW(checkpoint, error) : NULL;
    if (!files) return NULL;
    files->stored.opener = opener;
    files->wanted = wanted;
    bool ok = path_is_folder(path) ? open_folder(files, known, path, error)
                                   : open_gguf(files, known, path, error);
    if (ok) files->text.thinks_only_if_asked = files->config.family->thinks_only_if_asked;
    if (ok && mtp) drafter_from_trunk(&files->config);
    if (ok &&
        drafter_read_tokens(&files->stored, &files->config, &files->layout, &files->scored_tokens,
                            error) &&
        tensor_map_build(&files->table, &files->stored, &files->config, &files->layout, wanted,
                         error))
        return files;
    checkpoint_close(files);
    return NULL;
}

checkpoint *checkpoint_open(const family_registry *known, const char *path, const char *quant,
                            bough_error *error) {
    return open_network(known, path, quant, NULL, false, error);
}

checkpoint *checkpoint_open_with(const family_registry *known, const char *path, const char *quant,
                                 const file_opener *opener, bough_error *error) {
    return open_network(known, path, quant, opener, false, error);
}

checkpoint *checkpoint_open_mtp(const family_registry *known, const char *path,
                                bough_error *error) {
    return open_network(known, path, NULL, NULL, true, error);
}

static bool open_mmproj(checkpoint *files, const family_registry *known, const char *path,
                        bough_error *error) {
    gguf *metadata = gguf_open_first_part(path, &files->stored, error);
    if (!metadata) return false;
    const tower_family *family = tower_in_gguf(known, metadata, error);
    bool ok = (family || FAIL_IN(error, "%s", path)) &&
              gguf_list_parts(metadata, &files->stored, error) &&
              (tower_config_from_gguf(metadata, family, &files->stored, &files->config,
                                      &files->layout, error) ||
               FAIL_IN(error, "%s", path));
    gguf_close(metadata);
    return ok;
}

static bool open_tower_folder(checkpoint *files, const family_registry *known, const char *path,
                              bough_error *error) {
    json *root;
    bool ok = settings_load(path, "config.json", &root, error) &&
              tower_config_from_folder(known, path, root, &files->config, &files->layout, error);
    json_free(root);
    return ok && safetensors_list(path, files->layout.packed, &files->stored, error);
}

checkpoint *checkpoint_open_tower(const family_registry *known, const char *path,
                                  bough_error *error) {
    checkpoint *files = NEW(checkpoint, error);
    if (files &&
        (path_is_folder(path) ? open_tower_folder : open_mmproj)(files, known, path, error) &&
        tensor_map_build(&files->table, &files->stored, &files->config, &files->layout, NULL,
                         error) &&
        (tower_tensors_finish(&files->table, &files->stored, files->layout.in_folder,
                              &files->config, &files->kernel, error) ||
         FAIL_IN(error, "%s", path)))
        return files;
    checkpoint_close(files);
    return NULL;
}

void checkpoint_quantise_drafter(checkpoint *files) {
    for (size_t i = 0; i < files->table.count; i++) {
        tensor_map_entry *entry = &files->table.entries[i];
        if (quant_preset_for_drafter(&entry->identity, &entry->weights))
            files->wanted = &DRAFT_PRESET;
    }
}

void checkpoint_close(checkpoint *files) {
    if (!files) return;
    gguf_close(files->metadata);
    tensor_index_free(&files->stored);
    generation_free(&files->text);
    tensor_map_free(&files->table);
    free(files->scored_tokens);
    free(files->folder);
    free(files);
}

const model_config *checkpoint_config(const checkpoint *files) { return &files->config; }
const text_config *checkpoint_text_config(const checkpoint *files) { return &files->text; }
const gguf *checkpoint_gguf(const checkpoint *files) { return files->metadata; }
const char *checkpoint_folder(const checkpoint *files) { return files->folder; }
size_t checkpoint_tensor_count(const checkpoint *files) { return files->table.count; }
bool checkpoint_has_mtp(const checkpoint *files) { return files->table.has_mtp; }
bool checkpoint_has_tower(const checkpoint *files) { return files->has_tower; }
const bough_token *checkpoint_scored_tokens(const checkpoint *files) {
    return files->scored_tokens;
}

const char *checkpoint_preset(const checkpoint *files) {
    return files->wanted ? quant_preset_name(files->wanted) : NULL;
}

const file *checkpoint_file(const checkpoint *files, size_t index) {
    return index < files->stored.file_count ? &files->stored.files[index] : NULL;
}

uint64_t checkpoint_header_bytes(const checkpoint *files) {
    const tensor_index *stored = &files->stored;
    uint64_t bytes = stored->files[0].size;
    for (size_t i = 0; i < stored->count; i++)
        if (stored->tensors[i].in == stored->files) bytes = MIN(bytes, stored->tensors[i].offset);
    return bytes;
}

const tensor *checkpoint_tensor(const checkpoint *files, size_t index) {
    INVARIANT(index < files->table.count);
    return &files->table.entries[index].weights;
}

uint64_t checkpoint_parameters(const checkpoint *files) {
    uint64_t parameters = 0;
    for (size_t i = 0; i < files->table.count; i++) {
        const tensor *weights = checkpoint_tensor(files, i);
        parameters += (uint64_t)weights->rows * (uint64_t)weights->columns;
    }
    return parameters;
}

const tensor *checkpoint_find(const checkpoint *files, const char *name) {
    return tensor_map_find(&files->table, name);
}

bool checkpoint_check_config(const family_registry *known, const char *config_path,
                             model_config *out, bough_error *error) {
    json *root;
    model_config config;
    model_layout layout;
    bool ok = json_load(config_path, &root, error) &&
              (config_from_json(known, root, &config, &layout, error) ||
               FAIL_IN(error, "%s", config_path));
    if (ok && out) *out = config;
    json_free(root);
    return ok;
}
