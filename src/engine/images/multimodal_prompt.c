#include "engine/images/multimodal_prompt.h"

#include "base/memory.h"
#include "checkpoint/config/rope.h"

#include <inttypes.h>
#include <xxhash.h>

static bool add_image(prompt_image *out, loaded_tower *vision_tower, const bough_image *given,
                      cache_scope scope, bough_error *error) {
    slice contents = {given->data, given->data ? given->size : 0};
    image_extent extent;
    if (!tower_examine(vision_tower, contents, scope, &out->facts, error) ||
        !vision_measure(vision_tower->processor, out->facts.size, &extent, error))
        return false;
    out->rows = extent.rows;
    out->contents = (slice){memory_text(contents.data, contents.length, error), contents.length};
    return out->contents.data != NULL;
}

static bool add_images(multimodal_prompt *self, loaded_tower *vision_tower,
                       const bough_request_options *options, image_size *sizes,
                       bough_error *error) {
    cache_scope scope = scope_of(options);
    int64_t total = 0;
    for (size_t i = 0; i < options->image_count; i++) {
        prompt_image *next = &self->images[self->image_count++];
        if (!add_image(next, vision_tower, &options->images[i], scope, error))
            return FAIL_IN(error, "image %zu of %zu", i + 1, options->image_count);
        sizes[i] = next->facts.size;
        total += (int64_t)sizes[i].width * sizes[i].height;
        if (total > MAX_PROMPT_PIXELS)
            return FAIL(error, BOUGH_UNSUPPORTED, "the images have more than %d pixels together",
                        MAX_PROMPT_PIXELS);
    }
    return true;
}

static void find_images(multimodal_prompt *self) {
    for (int at = 0; at < (int)self->layout.count; at++) {
        if (self->layout.rows[at].image < 0) continue;
        prompt_image *image = &self->images[self->layout.rows[at].image];
        if (!image->end) image->first = at;
        image->end = at + 1;
    }
}

bool multimodal_check_count(uint64_t images, bough_error *error) {
    return images <= MAX_IMAGES ||
           FAIL(error, BOUGH_UNSUPPORTED, "there are %" PRIu64 " images; the limit is %d", images,
                MAX_IMAGES);
}

bool multimodal_open(multimodal_prompt *out, loaded_tower *vision_tower,
                     const bough_request_options *options, bough_error *error) {
    size_t count = options->image_count;
    *out = (multimodal_prompt){0};
    if (!multimodal_check_count(count, error)) return false;
    if (!options->images) return FAIL(error, BOUGH_INVALID, "image_count is set without images");
    out->images = NEW_ARRAY(prompt_image, count, error);
    image_size *sizes = NEW_ARRAY(image_size, count, error);
    bool ok = out->images && sizes && add_images(out, vision_tower, options, sizes, error) &&
              vision_lay_out(vision_tower->processor, options->prompt, options->prompt_count, sizes,
                             count, MAX_CONTEXT, &out->layout, error);
    free(sizes);
    if (ok) find_images(out);
    return ok;
}

void multimodal_close(multimodal_prompt *self) {
    for (size_t i = 0; i < self->image_count; i++) free((char *)self->images[i].contents.data);
    free(self->images);
    free(self->layout.rows);
    *self = (multimodal_prompt){0};
}

static prompt_row row_at(const multimodal_prompt *self, int position) {
    int shift = self->layout.next_shift;
    return (size_t)position < self->layout.count ? self->layout.rows[position]
                                                 : (prompt_row){0, -1, -1, {shift, shift, shift}};
}

bough_token multimodal_token(const multimodal_prompt *self, int position) {
    const prompt_row *row = &self->layout.rows[position];
    return row->image < 0 ? row->token : IMAGE_ROW;
}

cache_mark multimodal_mark(const multimodal_prompt *self, int position, bough_token token) {
    prompt_row row = row_at(self, position);
    if (row.image < 0 && !row.shift[0] && !row.shift[1] && !row.shift[2]) return token;
    image_key key = row.image < 0 ? (image_key){0} : self->images[row.image].facts.key;
    const int64_t all[] = {(int64_t)key.high, (int64_t)key.low, token,       row.row,
                           row.shift[0],      row.shift[1],     row.shift[2]};
    return -1 - (cache_mark)(XXH3_64bits(all, sizeof all) >> 1);
}

static bool is_encoded(const encoded_image *encoded, const prompt_image *image) {
    return encoded->rows && image_key_equal(encoded->key, image->facts.key);
}

void multimodal_place(const multimodal_prompt *self, int position, const encoded_image *encoded,
                      int width, batch_row *row) {
    prompt_row placed = row_at(self, position);
    memcpy(row->shift, placed.shift, sizeof row->shift);
    if (placed.image < 0) return;
    INVARIANT(is_encoded(encoded, &self->images[placed.image]));
    row->embedding = encoded->rows + (size_t)placed.row * (size_t)width;
}

const prompt_image *multimodal_image_at(const multimodal_prompt *self, int position) {
    for (size_t i = 0; i < self->image_count; i++)
        if (position >= self->images[i].first && position < self->images[i].end)
            return &self->images[i];
    return NULL;
}

int multimodal_rows_ready(const multimodal_prompt *self, const encoded_image *encoded, int position,
                          int rows) {
    for (size_t i = 0; i < self->image_count; i++) {
        const prompt_image *image = &self->images[i];
        if (image->end > position && !is_encoded(encoded, image))
            return MIN(MAX(image->first - position, 0), rows);
    }
    return rows;
}
