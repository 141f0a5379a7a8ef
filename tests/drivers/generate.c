/* generate MODEL chat|raw COUNT TOKEN...
 * Prints a greedy reply of COUNT tokens: "TOKEN LOGPROB" on a line for each, then the text. */
#include "base/buffer.h"
#include "cli/cli.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_PROMPT = 1024 };

static bool print_reply(bough_request *request, bough_error *error) {
    buffer text = {0};
    bough_event event;
    do {
        bough_next(request, -1, &event);
        buffer_add(&text, event.text, event.length);
        if (event.kind == BOUGH_EVENT_TOKEN)
            printf("%d %f\n", event.chosen.token, event.chosen.logprob);
    } while (event.kind == BOUGH_EVENT_TOKEN);
    fwrite(buffer_view(&text).data, 1, text.length, stdout);
    buffer_free(&text);
    if (event.kind == BOUGH_EVENT_ERROR) *error = *event.error;
    return event.kind == BOUGH_EVENT_DONE;
}

int main(int argc, char **argv) {
    if (argc < 5 || argc - 4 > MAX_PROMPT) return EXIT_USAGE;
    bough_token prompt[MAX_PROMPT];
    for (int i = 4; i < argc; i++) prompt[i - 4] = (bough_token)strtol(argv[i], NULL, 10);
    bough_request_options options = {prompt,
                                     (size_t)argc - 4,
                                     (int)strtol(argv[3], NULL, 10),
                                     .ignore_eos = true,
                                     .new_text = strcmp(argv[2], "chat") == 0,
                                     .logprobs = true};
    bough_error error;
    bough_model *model = bough_model_open(&(bough_model_options){argv[1], .threads = 1}, &error);
    bough_engine *engine =
        model ? bough_engine_start(model, &(bough_engine_options){0}, &error) : NULL;
    bough_request *request = engine ? bough_submit(engine, &options, &error) : NULL;
    bool ok = request && print_reply(request, &error);
    bough_request_close(request);
    bough_engine_stop(engine);
    bough_model_close(model);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}
