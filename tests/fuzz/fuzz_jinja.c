/* A template, rendered with the variables that the tests' templates and snippets use. */
#include "base/json.h"
#include "base/utf8.h"
#include "harness.h"
#include "text/jinja/jinja.h"
#include "text/jinja/value.h"

/* A render starts this near to its limits, so that reaching them is cheap. */
enum { STEPS = 50000, MEMORY = 4 << 20 };

static json *given;

static void start(void) {
    bough_error error;
    require(json_load(FUZZ_SEEDS "/variables.json", &given, &error), &error);
}

static void bind(jinja_run *run, dict *variables, void *context) {
    (void)context;
    run->steps = JINJA_MAX_STEPS - STEPS;
    run->memory += JINJA_MAX_MEMORY - MEMORY;
    for (json_member m = {0}; json_next(given, &m);)
        jinja_set_named(run, variables, m.key, jinja_from_json(run, m.value, true));
}

static void run_template(slice input) {
    bough_error error = {0};
    jinja_output out = {0};
    jinja_template *compiled = jinja_compile(input, &error);
    if (compiled && jinja_render(compiled, bind, NULL, &out, &error)) {
        INVARIANT(out.plain.length == out.text.length);
        INVARIANT(utf8_valid_length(buffer_view(&out.text)) == out.text.length);
    } else {
        check_refusal(&error);
    }
    jinja_output_free(&out);
    jinja_free(compiled);
}

const fuzz_target TARGET = {start, run_template};
