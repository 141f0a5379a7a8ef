/* A model's name. A link to the hub must become a valid repository's name, or be refused. */
#include "harness.h"
#include "hub/cache.h"
#include "hub/name.h"

static void run(slice input) {
    buffer text = {0};
    buffer_add(&text, input.data, input.length);
    const char *model = buffer_view(&text).data;
    for (hub_reading reading = HUB_LITERAL; reading <= HUB_LENIENT; reading++) {
        char name[PATH_BYTES];
        bough_error error = {0};
        if (hub_plain_name(name, model, reading, &error))
            INVARIANT(strcmp(name, model) == 0 || hub_is_repo_name(name));
        else
            check_refusal(&error);
    }
    buffer_free(&text);
}

const fuzz_target TARGET = {.run = run};
