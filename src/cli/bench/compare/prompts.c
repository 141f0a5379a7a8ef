#include "cli/bench/compare/prompts.h"

#include "base/random.h"
#include "bench/filler.h"
#include "bench/message.h"

#include <inttypes.h>

/* The random number starts the system message, so that only the template's first tokens come before
 * it. It always has 12 digits, so that every server gets about as many tokens. */
static void write_conversation(buffer *out, buffer *diary) {
    const uint64_t least = 100000000000;
    buffer system = {0};
    buffer_format(&system, "%" PRIu64 " is this diary's number.",
                  least + random_seed() % (9 * least));
    buffer_add_text(diary, "\n\nWrite a long story about the last entry.");
    out->failed |= system.failed || diary->failed;
    buffer_add_byte(out, '[');
    message_write(out, "system", buffer_view(&system));
    message_write(out, "user", buffer_view(diary));
    message_end_list(out);
    buffer_free(&system);
    buffer_free(diary);
}

void prompt_write(buffer *out, uint32_t first, int sentences) {
    buffer diary = {0};
    buffer_add_text(&diary, "Entries:");
    filler_write_sentences(&diary, first, sentences);
    write_conversation(out, &diary);
}

int prompt_write_sample(buffer *out) {
    buffer diary = {0};
    buffer_add_text(&diary, "Entries:");
    int sentences = filler_write_every_word(&diary);
    write_conversation(out, &diary);
    return sentences;
}

void prompt_follow_up(buffer *messages, slice reply) {
    if (!messages->failed) messages->data[messages->length - 1] = ',';
    message_write(messages, "assistant", reply.length ? reply : slice_of("Once upon a time."));
    message_write(messages, "user", slice_of("Thank you. Now give the story a title."));
    message_end_list(messages);
}
