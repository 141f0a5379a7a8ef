/* stream MODEL QUESTION: prints a model's answer as it is written. */
#include <bough.h>
#include <stdio.h>

static bool print_reply(bough_request *request, bough_error *error) {
    bough_event event;
    do {
        bough_next(request, -1, &event);
        fwrite(event.text, 1, event.length, stdout);
        fflush(stdout);
    } while (event.kind == BOUGH_EVENT_TOKEN);
    if (event.kind == BOUGH_EVENT_ERROR) *error = *event.error;
    return event.kind == BOUGH_EVENT_DONE;
}

static bool answer(bough_model *model, const char *question, bough_error *error) {
    bough_chat_options chat = {&(bough_message){"user", question}, .message_count = 1};
    bough_request_options options = {.max_tokens = 200, .new_text = true};
    bough_token *prompt;
    if (!bough_chat_prompt(model, &chat, &prompt, &options.prompt_count, error)) return false;
    options.prompt = prompt;
    options.sampling = bough_model_describe(model)->sampling;
    bough_engine *engine = bough_engine_start(model, &(bough_engine_options){0}, error);
    bough_request *request = engine ? bough_submit(engine, &options, error) : NULL;
    bool ok = request && print_reply(request, error);
    bough_request_close(request);
    bough_engine_stop(engine);
    bough_free(prompt);
    return ok;
}

int main(int argc, char **argv) {
    bough_error error = {.message = "usage: stream MODEL QUESTION"};
    bough_model *model = NULL;
    if (argc == 3) model = bough_model_open(&(bough_model_options){.path = argv[1]}, &error);
    bool ok = model && answer(model, argv[2], &error);
    fprintf(ok ? stdout : stderr, "%s\n", ok ? "" : error.message);
    bough_model_close(model);
    return !ok;
}
