/* logits PATH QUANT POSITION...: runs the 32-bit tokens on standard input as one chain, and writes
 * the F32 logits at the positions, in rising order. A QUANT of "-" means "as stored". */
#include "../devices.h"
#include "../kv_types.h"

#include "base/file.h"
#include "base/numbers.h"
#include "models/model.h"
#include "models/registry.h"

#include <stdio.h>
#include <stdlib.h>

enum { PAGES = 128, MAX_TOKENS = PAGES * PAGE_TOKENS };

/* Runs and commits one batch. `positions` moves past those that it has written. */
static bool run_batch(backend *device, const batch_sequence *sequence, const bough_token *tokens,
                      int count, char ***positions, size_t vocabulary, bough_error *error) {
    batch_row rows[MAX_BATCH_ROWS];
    size_t wanted = 0;
    for (int i = 0; i < count; i++) {
        const char *next = (*positions)[wanted];
        bool wants = next && strtol(next, NULL, 10) == sequence->length + i;
        rows[i] = (batch_row){tokens[i], 0, i - 1, wants};
        wanted += wants;
    }
    const batch work = {rows, count, sequence, 1};
    const float *logits = device->run(device, &work, error);
    if (!logits) return false;
    fwrite(logits, sizeof *logits * vocabulary, wanted, stdout);
    device->commit(device, &work, count - 1);
    *positions += wanted;
    return true;
}

static bool run(plan *steps, const buffer *input, char **positions, bough_error *error) {
    int32_t pages[PAGES];
    for (int i = 0; i < PAGES; i++) pages[i] = i;
    const bough_token *tokens = (const bough_token *)input->data;
    int count = (int)(input->length / sizeof *tokens);
    set_kv_types(steps);
    backend *device = open_named(named_device(), steps, 1, error);
    if (!device) return false;
    bool ok = device->reserve(device, PAGES, 1, error);
    for (int done = 0; ok && done < count; done += MAX_BATCH_ROWS)
        ok = run_batch(device, &(batch_sequence){done, pages, .settled = true}, tokens + done,
                       MIN(count - done, MAX_BATCH_ROWS), &positions,
                       (size_t)steps->widths[BUFFER_LOGITS], error);
    device->close(device);
    return ok;
}

int main(int count, char **arguments) {
    if (count < 4) return 2;
    bough_error error;
    buffer input = {0};
    plan steps = {0};
    const char *quant = strcmp(arguments[2], "-") != 0 ? arguments[2] : NULL;
    checkpoint *files = checkpoint_open(&FAMILIES, arguments[1], quant, &error);
    bool ok = files && model_build_plan(files, &steps, &error) &&
              file_read_stream(0, "input", MAX_TOKENS * sizeof(bough_token), &input, &error) &&
              run(&steps, &input, arguments + 3, &error);
    if (!ok) fprintf(stderr, "%s\n", error.message);
    model_free_plan(&steps);
    checkpoint_close(files);
    buffer_free(&input);
    return ok ? 0 : 3;
}
