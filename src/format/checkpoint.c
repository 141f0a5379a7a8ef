#include "format/checkpoint.h"

#include "base/memory.h"
#include "format/config.h"
#include "format/generation.h"
#include "format/gguf_reader.h"
#include "format/mix.h"
#include "format/safetensors.h"
#include "format/settings.h"

typedef struct {
    tensor_identity identity;
    tensor weights;
} entry;

struct checkpoint {
    gguf *metadata;
    char *folder;
    store stored;
    model_config config;
    text_config text;
    bool tied, interleaved;
    entry *entries; /* sorted by name */
    size_t count;
};

static bool open_gguf(checkpoint *files, const char *path, bough_error *error) {
    const file *in = store_open_file(&files->stored, path, error);
    files->metadata = in ? gguf_open(in, error) : NULL;
    if (!files->metadata) return false;
    /* First, since an unknown family explains any odd tensor that follows. */
    const family *kind = config_gguf_family(files->metadata, error);
    if (!kind) return FAIL_IN(error, "%s", path);
    if (!gguf_list_tensors(files->metadata, &files->stored, error)) return false;
    files->tied = !store_find(&files->stored, "output.weight");
    files->interleaved = kind->gguf_interleaves;
    return (config_from_gguf(files->metadata, kind, &files->stored, &files->config, error) &&
            generation_from_gguf(files->metadata, files->config.vocabulary, &files->text, error)) ||
           FAIL_IN(error, "%s", path);
}

/* Without a stored head, a model that is not tied must not pass for one that is. */
static bool check_head(const checkpoint *files, bough_error *error) {
    return files->tied || store_find(&files->stored, "lm_head.weight") ||
           !store_find(&files->stored, "model.embed_tokens.weight") ||
           FAIL(error, BOUGH_INVALID,
                "%s: tensor lm_head.weight is missing, and tie_word_embeddings is not set",
                files->folder);
}

static bool open_folder(checkpoint *files, const char *path, bough_error *error) {
    files->folder = memory_text(path, strlen(path), error);
    json *root = NULL;
    bool ok =
        files->folder && settings_load(path, "config.json", &root, error) &&
        (root || FAIL(error, BOUGH_NOT_FOUND,
                      "%s has no config.json; name a safetensors folder or a GGUF file", path)) &&
        (config_from_json(root, &files->config, &files->tied, error) ||
         FAIL_IN(error, "%s/config.json", path)) &&
        generation_from_folder(path, root, files->config.vocabulary, &files->text, error);
    json_free(root);
    return ok && safetensors_list(path, &files->stored, error) && check_head(files, error);
}

static bool mark_interleaved(tensor_source *source, int head_size, bough_error *error) {
    bool is_vector = source->rows == 1;
    if ((is_vector ? source->columns : source->rows) % head_size)
        return FAIL(error, BOUGH_INVALID, "tensor %s is not a whole number of heads of %d",
                    source->name, head_size);
    if (is_vector && !type_is_float(source->type))
        return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s is a quantised vector", source->name);
    source->interleaved = head_size;
    return true;
}

static bool add_entry(checkpoint *files, tensor_source *source, const mix *wanted,
                      bough_error *error) {
    const model_config *config = &files->config;
    tensor_identity identity;
    if (!family_identify(source->name, files->folder != NULL, &identity))
        return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s is not part of a %s model", source->name,
                    config->architecture);
    if (identity.layer >= config->layers)
        return FAIL(error, BOUGH_INVALID, "tensor %s lies beyond the model's %d layers",
                    source->name, config->layers);
    if (identity.part == PART_ABSORBED || (identity.part == PART_HEAD && files->tied)) return true;
    if (identity.part == PART_EMBEDDING && files->tied) identity.part = PART_HEAD;
    if (files->interleaved && (identity.part == PART_QUERY || identity.part == PART_KEY) &&
        !mark_interleaved(source, config->head_size, error))
        return false;
    weight_type type = source->type;
    if (wanted && !mix_choose(wanted, source, &identity, config->layers, &type, error))
        return false;
    files->entries[files->count++] =
        (entry){identity, {NULL, type, source->rows, source->columns, source}};
    return true;
}

/* An entry starts with its name, so a bare name serves as a key too. */
static int by_name(const void *left, const void *right) { return strcmp(left, right); }
_Static_assert(offsetof(entry, identity.name) == 0, "by_name reads an entry as its name");

static bool list_entries(checkpoint *files, const mix *wanted, bough_error *error) {
    files->entries = NEW_ARRAY(entry, files->stored.count, error);
    if (!files->entries) return false;
    for (size_t i = 0; i < files->stored.count; i++) {
        tensor_source *source = &files->stored.tensors[i];
        if (!add_entry(files, source, wanted, error)) return FAIL_IN(error, "%s", source->in->path);
    }
    qsort(files->entries, files->count, sizeof *files->entries, by_name);
    for (size_t i = 0; i < files->count; i++)
        files->entries[i].weights.name = files->entries[i].identity.name;
    return true;
}

checkpoint *checkpoint_open(const char *path, const char *quant, bough_error *error) {
    return checkpoint_open_with(path, quant, NULL, error);
}

checkpoint *checkpoint_open_with(const char *path, const char *quant, const file_opener *opener,
                                 bough_error *error) {
    const mix *wanted = quant ? mix_find(quant, error) : NULL;
    checkpoint *files = wanted || !quant ? NEW(checkpoint, error) : NULL;
    if (!files) return NULL;
    files->stored.opener = opener;
    bool ok =
        path_is_folder(path) ? open_folder(files, path, error) : open_gguf(files, path, error);
    if (ok && list_entries(files, wanted, error)) return files;
    checkpoint_close(files);
    return NULL;
}

void checkpoint_close(checkpoint *files) {
    if (!files) return;
    gguf_close(files->metadata);
    store_free(&files->stored);
    generation_free(&files->text);
    free(files->entries);
    free(files->folder);
    free(files);
}

const model_config *checkpoint_config(const checkpoint *files) { return &files->config; }
const text_config *checkpoint_text_config(const checkpoint *files) { return &files->text; }
const gguf *checkpoint_gguf(const checkpoint *files) { return files->metadata; }
const char *checkpoint_folder(const checkpoint *files) { return files->folder; }
size_t checkpoint_tensor_count(const checkpoint *files) { return files->count; }

const file *checkpoint_file(const checkpoint *files, size_t index) {
    return index < files->stored.file_count ? &files->stored.files[index] : NULL;
}

const tensor *checkpoint_tensor(const checkpoint *files, size_t index) {
    INVARIANT(index < files->count);
    return &files->entries[index].weights;
}

const tensor *checkpoint_find(const checkpoint *files, const char *name) {
    const entry *found = bsearch(name, files->entries, files->count, sizeof *found, by_name);
    return found ? &found->weights : NULL;
}

bool checkpoint_check_config(const char *config_path, bough_error *error) {
    json *root;
    model_config config;
    bool tied;
    bool ok = json_load(config_path, &root, error) &&
              (config_from_json(root, &config, &tied, error) || FAIL_IN(error, "%s", config_path));
    json_free(root);
    return ok;
}
