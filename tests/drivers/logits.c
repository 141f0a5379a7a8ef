/* logits PATH QUANT POSITION...: runs the 32-bit tokens on standard input as one chain, and writes
 * the F32 logits at the positions, in rising order. A QUANT of "-" means "as stored". */
#include "base/file.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "model/model.h"

#include <stdio.h>
#include <stdlib.h>

enum { PAGES = MAX_BATCH_ROWS / PAGE_TOKENS };

static bool run(const plan *steps, const buffer *input, char **positions, bough_error *error) {
    batch_row rows[MAX_BATCH_ROWS];
    int32_t pages[PAGES];
    int count = (int)(input->length / sizeof(bough_token));
    size_t wanted = 0;
    for (int i = 0; i < PAGES; i++) pages[i] = i;
    for (int i = 0; i < count; i++) {
        bool wants = positions[wanted] && strtol(positions[wanted], NULL, 10) == i;
        rows[i] = (batch_row){((const bough_token *)input->data)[i], 0, i - 1, wants};
        wanted += wants;
    }
    const batch work = {rows, count, &(batch_sequence){0, pages}, 1};
    backend *device = cpu_open(steps, NULL, 1, error);
    if (!device) return false;
    const float *logits =
        device->reserve(device, PAGES, 1, error) ? device->run(device, &work, error) : NULL;
    if (logits) fwrite(logits, sizeof *logits * steps->widths[BUFFER_LOGITS], wanted, stdout);
    device->close(device);
    return logits != NULL;
}

int main(int count, char **arguments) {
    if (count < 4) return 2;
    bough_error error;
    buffer input = {0};
    plan steps = {0};
    const char *quant = strcmp(arguments[2], "-") != 0 ? arguments[2] : NULL;
    checkpoint *files = checkpoint_open(arguments[1], quant, &error);
    bool ok = files && model_build_plan(files, &steps, &error) &&
              file_read_stream(0, "input", MAX_BATCH_ROWS * sizeof(bough_token), &input, &error) &&
              run(&steps, &input, arguments + 3, &error);
    if (!ok) fprintf(stderr, "%s\n", error.message);
    model_free_plan(&steps);
    checkpoint_close(files);
    buffer_free(&input);
    return ok ? 0 : 3;
}
