/* Lays out a prompt's rows: its text tokens, and the markers and embeddings of each image. */
#include "models/vision/image_rules.h"

#include "base/memory.h"

static void put(prompt_writer *to, prompt_row row, rope_position at) {
    prompt_layout *out = to->out;
    if (to->failed) return;
    bool ok = (out->count < to->most_rows ||
               FAIL(to->error, BOUGH_TOO_LONG,
                    "with its images, the prompt has more than %zu tokens", to->most_rows)) &&
              GROW(out->rows, to->capacity, out->count + 1, to->error);
    to->failed = !ok;
    if (!ok) return;
    int place = (int)out->count;
    row.shift[0] = at.time - place;
    row.shift[1] = at.row - place;
    row.shift[2] = at.column - place;
    out->rows[out->count++] = row;
}

void put_marker(prompt_writer *to, bough_token token, rope_position at) {
    put(to, (prompt_row){token, -1, -1}, at);
}

void put_embedding(prompt_writer *to, int row, rope_position at) {
    put(to, (prompt_row){vision_placeholder(to->processor), to->image, row}, at);
}

rope_position take_position(prompt_writer *to) {
    int position = to->next++;
    return (rope_position){position, position, position};
}

void put_text(prompt_writer *to, bough_token token) { put_marker(to, token, take_position(to)); }

void put_phrase(prompt_writer *to, int phrase) {
    const token_list *tokens = &to->processor->phrases[phrase];
    for (size_t i = 0; i < tokens->count; i++) put_text(to, tokens->items[i]);
}

static void put_image(prompt_writer *to, image_size size) {
    image_cut cut;
    to->failed = !vision_cut(to->processor, size, &cut, to->error);
    if (!to->failed) to->processor->rules->write_image(to, &cut);
    to->image++;
}

bool vision_lay_out(const vision *processor, const bough_token *tokens, size_t count,
                    const image_size *images, size_t image_count, size_t most_rows,
                    prompt_layout *out, bough_error *error) {
    *out = (prompt_layout){0};
    bough_token placeholder = vision_placeholder(processor);
    size_t places = 0;
    for (size_t i = 0; i < count; i++) places += tokens[i] == placeholder;
    if (places != image_count)
        return FAIL(error, BOUGH_INVALID, "there are %zu images, but the prompt has %s %zu times",
                    image_count, processor->rules->markers[0], places);
    prompt_writer to = {processor, out, .most_rows = most_rows, .open_canvas = -1, .error = error};
    for (size_t i = 0; i < count && !to.failed; i++)
        if (tokens[i] == placeholder)
            put_image(&to, images[to.image]);
        else
            processor->rules->write_text(&to, tokens[i]);
    out->next_shift = to.next - (int)out->count;
    if (!to.failed) return true;
    free(out->rows);
    *out = (prompt_layout){0};
    return false;
}
