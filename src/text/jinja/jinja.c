/* The entry points: each sets up a run, and cleans up after it however it ends. */
#include "text/jinja/jinja.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "text/jinja/evaluate.h"
#include "text/jinja/text.h"

struct jinja_template {
    arena_block *memory; /* holds the whole tree */
    const node *root;
};

typedef struct {
    slice source;
    const node *root;
} compilation;

typedef struct {
    const node *root;
    jinja_binder *bind;
    void *context;
} rendering;

/* Converts every line ending to LF and drops a trailing one, as Jinja does. */
static slice clean_source(jinja_run *run, slice source) {
    char *clean = jinja_allocate(run, source.length);
    size_t length = 0;
    for (size_t at = 0; at < source.length; at++) {
        char c = source.data[at];
        if (c == '\n' && at > 0 && source.data[at - 1] == '\r') continue;
        clean[length++] = c == '\r' ? '\n' : c;
    }
    return (slice){clean, length - (length > 0 && clean[length - 1] == '\n')};
}

static void compile(jinja_run *run, void *context) {
    compilation *job = context;
    if (job->source.length > JINJA_MAX_SOURCE)
        jinja_fail(run, "the template is larger than %d MiB", JINJA_MAX_SOURCE >> 20);
    size_t valid = utf8_valid_length(job->source);
    if (valid < job->source.length) jinja_fail(run, "the template is not UTF-8 at byte %zu", valid);
    slice source = clean_source(run, utf8_skip_bom(job->source));
    node *root = jinja_parse(run, jinja_string(run, source, false).string);
    jinja_resolve(run, root);
    job->root = root;
}

jinja_template *jinja_compile(slice source, bough_error *error) {
    jinja_run run = {.error = error};
    compilation job = {.source = source};
    jinja_template *compiled =
        jinja_attempt(&run, compile, &job) ? NEW(jinja_template, error) : NULL;
    if (compiled)
        *compiled = (jinja_template){run.blocks, job.root};
    else
        jinja_free_blocks(run.blocks);
    buffer_free(&run.text);
    buffer_free(&run.plain);
    return compiled;
}

void jinja_free(jinja_template *compiled) {
    if (compiled) jinja_free_blocks(compiled->memory);
    free(compiled);
}

static void render(jinja_run *run, void *context) {
    const rendering *job = context;
    dict *variables = jinja_new_dict(run);
    jinja_add_globals(run, variables);
    job->bind(run, variables, job->context);
    run->variables = variables;
    jinja_execute(run, job->root, NULL);
}

bool jinja_render(const jinja_template *compiled, jinja_binder *bind, void *context,
                  jinja_output *out, bough_error *error) {
    jinja_run run = {.error = error};
    bool ok = jinja_attempt(&run, render, &(rendering){compiled->root, bind, context});
    jinja_free_blocks(run.blocks);
    *out = (jinja_output){.text = run.text, .plain = run.plain, .over_limit = run.over_limit};
    return ok;
}

void jinja_output_free(jinja_output *out) {
    buffer_free(&out->text);
    buffer_free(&out->plain);
}
