#include "models/vision/image_rules.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/printable.h"
#include "checkpoint/tower/family.h"
#include "models/registry.h"

/* -1 unless the text is one token. */
static bough_token sole_token(const tokenizer *vocabulary, const char *text) {
    if (text[0] == '<') return tokenizer_marker(vocabulary, text);
    token_list found = {0};
    bough_error ignored;
    bool ok = tokenizer_encode(vocabulary, slice_of(text), NULL, 0, &found, &ignored);
    bough_token token = ok && found.count == 1 ? found.items[0] : -1;
    free(found.items);
    return token;
}

static bool find_markers(vision *processor, const tokenizer *vocabulary, int rows,
                         bough_error *error) {
    const image_rules *rules = processor->rules;
    const char *name = tower_family_of(processor->network)->name;
    if (rules->foreign_marker && tokenizer_marker(vocabulary, rules->foreign_marker) >= 0)
        return FAIL(error, BOUGH_INVALID,
                    "this vision tower is for %s, but the model's token %s is another family's",
                    name, rules->foreign_marker);
    for (size_t i = 0; i < MAX_MARKERS && rules->markers[i]; i++) {
        const char *text = rules->markers[i];
        processor->markers[i] = sole_token(vocabulary, text);
        if (processor->markers[i] < 0 || processor->markers[i] >= rows)
            return FAIL(error, BOUGH_INVALID,
                        "this vision tower is for %s, but the model has no token for %s", name,
                        text[0] == '\n' ? "a newline" : text);
    }
    return true;
}

static bool find_phrases(vision *processor, const tokenizer *vocabulary, int rows,
                         bough_error *error) {
    for (size_t i = 0; i < MAX_PHRASES && processor->rules->phrases[i]; i++) {
        slice text = slice_of(processor->rules->phrases[i]);
        token_list *tokens = &processor->phrases[i];
        if (!tokenizer_encode(vocabulary, text, NULL, BOUGH_PARSE_SPECIAL, tokens, error))
            return false;
        for (size_t j = 0; j < tokens->count; j++)
            if (tokens->items[j] >= rows)
                return FAIL(error, BOUGH_INVALID, "the model has no embedding for the text \"%s\"",
                            printable(text).text);
    }
    return true;
}

static bool fit(vision *processor, const model_config *model, const tokenizer *vocabulary,
                bough_error *error) {
    processor->network = checkpoint_config(tower_network(processor->files));
    const tower_family *family = tower_family_of(processor->network);
    const tower_config *config = processor->config = &processor->network->tower;
    const image_rules *rules = processor->rules = family->images;
    processor->window = rules->has_windows ? config->table_side / config->cell : MAX_IMAGE_ROWS;
    processor->norm_epsilon = rules->norms_output ? model->norm_epsilon : 0;
    if (!slice_starts_with(slice_of(model->architecture), rules->architecture))
        return FAIL(error, BOUGH_INVALID, "this vision tower is for %s, not for a %s model",
                    family->name, model->architecture);
    if (config->output != model->hidden)
        return FAIL(
            error, BOUGH_INVALID,
            "this vision tower is for a model whose hidden size is %d, but this one's is %d",
            config->output, model->hidden);
    return find_markers(processor, vocabulary, model->vocabulary, error) &&
           find_phrases(processor, vocabulary, model->vocabulary, error);
}

vision *vision_open(const checkpoint *model, const tokenizer *vocabulary, const char *mmproj,
                    bough_error *error) {
    const char *path = mmproj ? mmproj : checkpoint_folder(model);
    if (!path) {
        error_set(error, BOUGH_INVALID, "a GGUF model needs an mmproj file to see images");
        return NULL;
    }
    vision *processor = NEW(vision, error);
    if (processor) processor->files = tower_open(&FAMILIES, path, error);
    if (processor && processor->files &&
        (fit(processor, checkpoint_config(model), vocabulary, error) || FAIL_IN(error, "%s", path)))
        return processor;
    vision_close(processor);
    return NULL;
}

void vision_close(vision *processor) {
    if (!processor) return;
    tower_close(processor->files);
    for (size_t i = 0; i < MAX_PHRASES; i++) free(processor->phrases[i].items);
    free(processor);
}

bool vision_fingerprint(vision *processor, int threads, uint64_t *out, bough_error *error) {
    return tower_fingerprint(processor->files, threads, out, error);
}

const tower_files *vision_tower(const vision *processor) { return processor->files; }
bough_token vision_placeholder(const vision *processor) { return processor->markers[0]; }

static int64_t wide_area(grid size) { return (int64_t)size.rows * size.columns; }

bool vision_cut(const vision *processor, image_size size, image_cut *out, bough_error *error) {
    int shorter = MIN(size.width, size.height), longer = MAX(size.width, size.height);
    if (shorter < 1 || longer > (int64_t)shorter * MAX_ASPECT_RATIO)
        return FAIL(error, BOUGH_INVALID,
                    "an image of %d x %d pixels is too thin: one side may be %d times the other",
                    size.width, size.height, MAX_ASPECT_RATIO);
    *out = processor->rules->cut(processor, size);
    int most = processor->config->most_patches;
    int64_t cells = wide_area(out->whole) + wide_area(out->slices) * wide_area(out->slice);
    return cells * cell_patches(processor->config) <= most ||
           FAIL(error, BOUGH_UNSUPPORTED,
                "this model's settings make more than %d patches of an image of %d x %d pixels",
                most, size.width, size.height);
}

bool vision_measure(const vision *processor, image_size size, image_extent *out,
                    bough_error *error) {
    image_cut cut;
    if (!vision_cut(processor, size, &cut, error)) return false;
    *out = (image_extent){cut_cells(&cut) * cell_patches(processor->config), cut_cells(&cut)};
    return true;
}

int cell_index(const vision *processor, grid cells, int y, int x) {
    int side = processor->window, top = y - y % side, left = x - x % side;
    int height = MIN(side, cells.rows - top), width = MIN(side, cells.columns - left);
    return top * cells.columns + left * height + (y - top) * width + x - left;
}
