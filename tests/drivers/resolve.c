/* resolve MODEL [FREE_BYTES [CONTEXT | pull [GPU_BYTES]]]: prints, as JSON, what `serve` and `run`
 * would open on a machine with that much memory free. Downloads only when needed, unless it is to
 * pull. */
#include "base/json.h"
#include "cli/cli.h"
#include "hub/hub.h"

#include <stdio.h>
#include <stdlib.h>

static void say(const char *line) { fprintf(stderr, "%s\n", line); }

int main(int argc, char **argv) {
    if (argc < 2) return EXIT_USAGE;
    hub_request request = {.pull = argc > 3 && strcmp(argv[3], "pull") == 0,
                           .limits.context = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0,
                           .free_memory = argc > 2 ? strtoull(argv[2], NULL, 10) : UINT64_MAX,
                           .gpu_memory = argc > 4 ? strtoull(argv[4], NULL, 10) : 0,
                           .with_drafter = true,
                           .say = say};
    hub_model model;
    bough_error error;
    if (!hub_resolve(argv[1], &request, &model, &error)) return cli_fail(&error);
    buffer out = {0};
    buffer_add_text(&out, "{\"path\": ");
    json_write_string(&out, slice_of(model.path));
    buffer_add_text(&out, ", \"name\": ");
    json_write_string(&out, slice_of(model.name));
    buffer_add_text(&out, ", \"quant\": ");
    json_write_string(&out, slice_of(model.quant ? model.quant : ""));
    printf("%s}\n", buffer_view(&out).data);
    buffer_free(&out);
    hub_model_free(&model);
    return EXIT_SUCCESS;
}
