#include "cli/dialogue.h"

#include "base/random.h"
#include "base/speed.h"
#include "cli/interrupt.h"
#include "cli/message.h"
#include "cli/terminal.h"

#include <stdlib.h>
#include <unistd.h>

enum { WAIT_MS = 50 };

typedef struct {
    buffer text;
    bool done;
    bough_finish finish;
    bough_usage usage;
} reply;

static bough_request *submit(const dialogue *talk, slice message, bough_error *error) {
    buffer text = {0};
    buffer_add_byte(&text, '[');
    if (talk->system) message_write(&text, "system", slice_of(talk->system));
    buffer_add(&text, talk->turns.data, talk->turns.length);
    message_write(&text, "user", message);
    message_end_list(&text);

    json *messages = NULL;
    token_list prompt = {0};
    bough_request *request = NULL;
    if (buffer_check(&talk->turns, error) && buffer_check(&text, error) &&
        json_parse(buffer_view(&text), SIZE_MAX, &messages, error) &&
        chat_prompt(talk->running->chat, &(conversation){messages}, &prompt, error)) {
        bough_request_options options = talk->request;
        options.prompt = prompt.items;
        options.prompt_count = prompt.count;
        options.new_text = true;
        if (talk->fresh_seeds) options.sampling.seed = random_seed();
        request = bough_submit(talk->running->engine, &options, error);
    }
    free(prompt.items);
    json_free(messages);
    buffer_free(&text);
    return request;
}

/* A file or pipe gets the exact text. */
static bool show(slice text, bough_error *error) {
    if (isatty(STDOUT_FILENO))
        terminal_write(stdout, text);
    else if (text.length)
        fwrite(text.data, 1, text.length, stdout);
    return (fflush(stdout) == 0 && !ferror(stdout)) || FAIL_SYSTEM(error, "cannot write the reply");
}

static bool receive(bough_request *request, reply *out, bough_error *error) {
    while (!out->done && !interrupt_take(0)) {
        bough_event event;
        if (!bough_next(request, WAIT_MS, &event)) continue;
        if (event.kind == BOUGH_EVENT_ERROR) {
            *error = *event.error;
            return false;
        }
        buffer_add(&out->text, event.text, event.length);
        if (!show((slice){event.text, event.length}, error)) return false;
        if (event.kind == BOUGH_EVENT_DONE)
            *out = (reply){out->text, true, event.finish, event.usage};
    }
    return buffer_check(&out->text, error);
}

static bool report(const dialogue *talk, const reply *answer, bough_error *error) {
    if (!answer->done) {
        fputs("[stopped]\n", stderr);
        return true;
    }
    const bough_usage *usage = &answer->usage;
    bool cut = answer->finish == BOUGH_FINISH_LENGTH;
    bool capped = cut && usage->reply_tokens == talk->request.max_tokens;
    fprintf(stderr, "[prompt: %d tokens, %.1f tokens/s; reply: %d tokens, %.1f tokens/s",
            usage->prompt_tokens, speed_of_prompt(usage), usage->reply_tokens,
            speed_of_reply(usage));
    if (usage->drafted)
        fprintf(stderr, "; drafts: %d of %d accepted, %.2f tokens/pass", usage->accepted,
                usage->drafted, tokens_per_pass(usage));
    fputs(capped ? "; reached --max-tokens]\n" : "]\n", stderr);
    return !cut || capped ||
           FAIL(error, BOUGH_TOO_LONG, "the reply is unfinished: the context of %d tokens is full",
                bough_engine_context(talk->running->engine));
}

bool dialogue_say(dialogue *talk, slice message, bough_error *error) {
    bough_request *request = submit(talk, message, error);
    if (!request) return false;
    reply answer = {0};
    bool ok = receive(request, &answer, error);
    bough_request_close(request);
    slice text = buffer_view(&answer.text);
    if (text.length && !slice_ends_with(text, "\n")) ok = show(slice_of("\n"), error) && ok;
    if (answer.done || text.length) {
        message_write(&talk->turns, "user", message);
        message_write(&talk->turns, "assistant", text);
    }
    ok = ok && buffer_check(&talk->turns, error) && report(talk, &answer, error);
    buffer_free(&answer.text);
    return ok;
}

void dialogue_clear(dialogue *talk) { buffer_free(&talk->turns); }
