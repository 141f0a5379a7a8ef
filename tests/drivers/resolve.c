/* resolve MODEL: prints, as JSON, what `serve` and `run` would open. Pulls only when needed. */
#include "base/json.h"
#include "cli/cli.h"
#include "hub/hub.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_USAGE;
    hub_model model;
    bough_error error;
    if (!hub_resolve(argv[1], false, NULL, NULL, &model, &error)) return cli_fail(&error);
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
