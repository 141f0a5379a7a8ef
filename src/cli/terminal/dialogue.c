#include "cli/terminal/dialogue.h"

#include "base/random.h"
#include "base/speed.h"
#include "chat/turn.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"

#include <stdlib.h>
#include <unistd.h>

enum { WAIT_MS = 50 };

typedef struct {
    chat_turn *turn;
    bough_request *request;
    bool done;
    bough_usage usage;
} reply;

static bool submit(dialogue *talk, reply *out, bough_error *error) {
    chat_request wanted = {.thinking = talk->thinking};
    bough_request_options options = talk->request;
    if (talk->fresh_seeds) options.sampling.seed = random_seed();
    if (!transcript_read(&talk->script, &wanted.turns, error)) return false;
    wanted.turns.images = talk->images->items;
    wanted.turns.image_count = talk->images->count;
    out->turn = turn_open(talk->running->chat, &wanted, &options, error);
    if (out->turn) out->request = bough_submit(talk->running->engine, &options, error);
    return out->request != NULL;
}

/* Control characters are replaced only on a terminal. A file or pipe gets the exact text. */
static bool show(slice text, bough_error *error) {
    if (isatty(STDOUT_FILENO))
        terminal_write(stdout, text);
    else if (text.length)
        fwrite(text.data, 1, text.length, stdout);
    return (fflush(stdout) == 0 && !ferror(stdout)) || FAIL_SYSTEM(error, "cannot write the reply");
}

/* Reasoning is dimmed on a terminal. The style is reset after each piece, so that an interrupt
 * cannot leave the terminal dim. */
static void show_reasoning(const chat_event *event) {
    bool dim = isatty(STDERR_FILENO) && !getenv("NO_COLOR");
    if (dim) fputs("\x1b[2m", stderr);
    if (event->kind == CHAT_BEGIN) fputs("[thinking]\n", stderr);
    terminal_write(stderr, event->text);
    if (event->kind == CHAT_END) fputs("\n[end of thinking]\n", stderr);
    if (dim) fputs("\x1b[0m", stderr);
}

static bool show_news(part_list *parts, bough_error *error) {
    for (chat_event event; parts_next(parts, &event);) {
        bool unended =
            event.kind == CHAT_END && !slice_ends_with(buffer_view(&event.part->text), "\n");
        if (event.part->kind == CHAT_REASONING)
            show_reasoning(&event);
        else if (!show(unended ? slice_of("\n") : event.text, error))
            return false;
    }
    return true;
}

static bool receive(reply *out, bough_error *error) {
    while (!out->done && !interrupt_take(0)) {
        bough_event event;
        if (!bough_next(out->request, WAIT_MS, &event)) continue;
        if (event.kind == BOUGH_EVENT_ERROR) {
            *error = *event.error;
            return false;
        }
        out->done = event.kind == BOUGH_EVENT_DONE;
        out->usage = event.usage;
        if (!turn_take(out->turn, out->request, &event, error) ||
            !show_news(&out->turn->parts, error))
            return false;
    }
    return true;
}

static void remember(transcript *script, const part_list *parts) {
    transcript_assistant(script);
    for (size_t i = 0; i < parts->count; i++) {
        slice text = buffer_view(&parts->items[i].text);
        if (parts->items[i].kind == CHAT_REASONING)
            transcript_reasoning(script, text);
        else
            transcript_text(script, text);
    }
}

static bool report(const dialogue *talk, const reply *answer, bough_error *error) {
    if (!answer->done) {
        fputs("[stopped]\n", stderr);
        return true;
    }
    const bough_usage *usage = &answer->usage;
    bool cut = answer->turn->finish == BOUGH_FINISH_LENGTH;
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
    transcript *script = &talk->script;
    size_t before = transcript_mark(script);
    if (talk->system && !before) {
        transcript_begin(script, "system");
        transcript_text(script, slice_of(talk->system));
    }
    transcript_begin(script, "user");
    for (size_t i = 0; !before && i < talk->images->count; i++) transcript_image(script);
    transcript_text(script, message);
    reply answer = {0};
    bool ok = submit(talk, &answer, error) && receive(&answer, error);
    bough_request_close(answer.request);
    if (answer.request && (answer.done || answer.turn->parts.count)) {
        parts_close(&answer.turn->parts, !answer.done);
        ok = show_news(&answer.turn->parts, error) && ok;
        remember(script, &answer.turn->parts);
    } else {
        transcript_rewind(script, before);
    }
    ok = ok && report(talk, &answer, error);
    turn_close(answer.turn);
    return ok;
}

void dialogue_clear(dialogue *talk) { transcript_free(&talk->script); }
