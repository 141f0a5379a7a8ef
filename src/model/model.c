#include "model/model.h"

#include "base/numbers.h"
#include "model/families.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *architecture;
    void (*build)(builder *build);
} FAMILIES[] = {
    {"llama", build_llama},   {"qwen2", build_llama},      {"qwen3", build_qwen3},
    {"qwen35", build_qwen35}, {"qwen35moe", build_qwen35}, {"muse-glimmer", build_muse_glimmer},
};

static bool plan_uses(const plan *built, const tensor *source) {
    for (size_t i = 0; i < built->weight_count; i++)
        if (built->weights[i].source == source) return true;
    return false;
}

/* A tensor that no step reads means that the file holds maths which the family leaves out. */
static bool check_all_used(const checkpoint *files, const plan *built, bough_error *error) {
    if (built->weight_count == checkpoint_tensor_count(files)) return true;
    size_t index = 0;
    while (plan_uses(built, checkpoint_tensor(files, index))) index++;
    return FAIL(error, BOUGH_UNSUPPORTED, "tensor %s has no place in a %s model of %d layers",
                checkpoint_tensor(files, index)->name, checkpoint_config(files)->architecture,
                checkpoint_config(files)->layers);
}

bool model_build_plan(const checkpoint *files, plan *out, bough_error *error) {
    *out = (plan){0};
    builder build = {files, checkpoint_config(files), out, .layer = NO_LAYER, .error = error};
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        if (strcmp(FAMILIES[i].architecture, build.config->architecture) != 0) continue;
        FAMILIES[i].build(&build);
        if (!build.failed && check_all_used(files, out, error)) return true;
        model_free_plan(out);
        return false;
    }
    return FAIL(error, BOUGH_UNSUPPORTED, "architecture '%s' is not supported",
                build.config->architecture);
}

void model_free_plan(plan *built) {
    free(built->steps);
    free(built->weights);
    *built = (plan){0};
}
