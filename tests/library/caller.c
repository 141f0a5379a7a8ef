/* caller MODEL: prints a greedy reply. It uses only the first fields of each struct, so that it
 * also builds with a bough.h that lacks the others. */
#include <bough.h>
#include <stdio.h>

static bool reply(bough_model *model, bough_error *error) {
    bough_chat_options chat = {&(bough_message){"user", "Hello"}, 1};
    bough_token *prompt;
    size_t count;
    if (!bough_chat_prompt(model, &chat, &prompt, &count, error)) return false;
    bough_engine *engine = bough_engine_start(model, &(bough_engine_options){256}, error);
    bough_request *request =
        engine ? bough_submit(engine, &(bough_request_options){prompt, count, 16}, error) : NULL;
    bough_event event = {BOUGH_EVENT_TOKEN};
    while (request && event.kind == BOUGH_EVENT_TOKEN && bough_next(request, -1, &event))
        fwrite(event.text, 1, event.length, stdout);
    bough_request_close(request);
    bough_engine_stop(engine);
    bough_free(prompt);
    return event.kind == BOUGH_EVENT_DONE;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    bough_error error = {0};
    bough_model *model = bough_model_open(&(bough_model_options){argv[1]}, &error);
    bool ok = model && reply(model, &error);
    if (!ok) printf("failed: %s", error.message);
    bough_model_close(model);
    return !ok;
}
