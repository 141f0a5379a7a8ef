/* `bough perplexity`: measures a model's perplexity on a text, and its KL divergence from a
 * reference model. */
#include "bench/perplexity.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "cli/load.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_TEXT_BYTES = 64 << 20 };

/* `path` is NULL or "-" for standard input; it may name a pipe. */
static bool read_text(const char *path, buffer *text, bough_error *error) {
    bool piped = !path || strcmp(path, "-") == 0;
    if (!path && isatty(STDIN_FILENO))
        return FAIL(error, BOUGH_INVALID, "name a text file, or pipe one in");
    const char *name = piped ? "standard input" : path;
    int descriptor = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return FAIL_SYSTEM(error, "cannot open %s", path);
    bool ok = file_read_stream(descriptor, name, MAX_TEXT_BYTES, text, error);
    if (!piped) close(descriptor);
    if (!ok) return false;
    size_t valid = utf8_valid_length(buffer_view(text));
    if (valid < text->length)
        return FAIL(error, BOUGH_INVALID, "%s is not UTF-8 text: see byte %zu", name, valid);
    file_clean_text(text);
    /* llama-perplexity drops the final newline too. */
    if (slice_ends_with(buffer_view(text), "\n")) buffer_truncate(text, text->length - 1);
    return true;
}

static bool load(bough_model_options wanted, bough_model **model, bough_error *error) {
    found_models found;
    wanted.draft = wanted.mmproj = "off";
    *model = cli_load(&wanted, &found, error);
    found_models_free(&found);
    return *model != NULL;
}

static void show_progress(size_t done, size_t chunks) {
    fputs("\r\033[K", stderr);
    if (done < chunks) fprintf(stderr, "chunk %zu of %zu ", done, chunks);
}

static void print_result(const perplexity_result *result, bool compared) {
    printf("scored tokens:         %zu, from %zu x %d\n", result->scored, result->chunks,
           result->chunk);
    printf("perplexity:            %.4f +/- %.4f\n", result->perplexity.value,
           result->perplexity.error);
    if (!compared) return;
    printf("reference perplexity:  %.4f +/- %.4f\n", result->reference_perplexity.value,
           result->reference_perplexity.error);
    printf("KL divergence:         %.6f +/- %.6f\n", MAX(result->divergence.value, 0),
           result->divergence.error);
    printf("same top token:        %.2f +/- %.2f %%\n", 100 * result->agreement.value,
           100 * result->agreement.error);
}

int command_perplexity(int count, char **arguments) {
    bough_model_options wanted = {0};
    perplexity_options measure = {.progress = isatty(STDERR_FILENO) ? show_progress : NULL};
    const char *reference_path = NULL;
    const option options[] = {
        MODEL_OPTIONS(wanted),
        {"--reference", NULL, "M", "a model to compare with, run on the CPU as stored, with f16 KV",
         .text = &reference_path},
        {"--ctx", "-c", "N", "tokens in a chunk; its second half is scored (default: 512)",
         .integer = &measure.chunk, .low = PERPLEXITY_MIN_CHUNK, .high = INT_MAX},
    };
    const command_line syntax = {"perplexity [OPTIONS] [FILE]",
                                 "Measures a model's perplexity on a text file or piped text, by "
                                 "llama-perplexity's method,\n"
                                 "and its KL divergence from a reference model.",
                                 options, COUNT_OF(options), .max_operands = 1};
    const char *path = options_parse(&syntax, count, arguments) ? arguments[0] : NULL;
    bough_model_options reference = {reference_path, NULL, "cpu", wanted.threads, .kv_type = "f16"};

    buffer text = {0};
    bough_error error;
    perplexity_result result;
    bool ok = read_text(path, &text, &error) && load(wanted, &measure.model, &error) &&
              (!reference_path || load(reference, &measure.reference, &error)) &&
              perplexity_measure(&measure, buffer_view(&text), &result, &error);
    if (ok) print_result(&result, reference_path != NULL);
    bough_model_close(measure.reference);
    bough_model_close(measure.model);
    buffer_free(&text);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}
