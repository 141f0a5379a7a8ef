#include "engine/images/tower.h"

#include "base/memory.h"
#include "checkpoint/formats/mmproj.h"
#include "engine/memory/budget.h"
#include "models/model.h"

#include <xxhash.h>

void tower_free(loaded_tower *self) {
    if (!self) return;
    encoder_close(&self->network);
    model_free_plan(&self->network.steps);
    prefetch_close(self->prefetch);
    if (self->processor) vision_close(self->processor);
    pthread_mutex_destroy(&self->decoding);
    pthread_mutex_destroy(&self->lock);
    free(self->mmproj);
    free(self);
}

static loaded_tower *open_tower(const checkpoint *model, const tokenizer *vocabulary,
                                const char *mmproj, int threads, bough_error *error) {
    loaded_tower *self = NEW(loaded_tower, error);
    if (!self) return NULL;
    self->decoding = self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (mmproj) self->mmproj = memory_text(mmproj, strlen(mmproj), error);
    if (self->mmproj || !mmproj) self->processor = vision_open(model, vocabulary, mmproj, error);
    plan *steps = &self->network.steps;
    if (self->processor && model_build_tower(self->processor, steps, error) &&
        vision_fingerprint(self->processor, threads, &self->fingerprint, error))
        self->prefetch = prefetch_open(vision_tower(self->processor), steps, error);
    if (self->prefetch) {
        self->bytes = budget_encoder(&ANY_CPU, steps);
        return self;
    }
    tower_free(self);
    return NULL;
}

bool tower_choose(const checkpoint *model, const tokenizer *vocabulary,
                  const bough_model_options *options, loaded_tower **out, no_tower *why_not,
                  bough_error *error) {
    const char *named = options->mmproj ? options->mmproj : "auto";
    char beside[PATH_BYTES];
    bool is_gguf = checkpoint_gguf(model) != NULL;
    *out = NULL;
    if (strcmp(named, "off") == 0) {
        why_not->reason = "its vision tower is switched off";
    } else if (strcmp(named, "auto") != 0) {
        *out = open_tower(model, vocabulary, named, options->threads, error);
        return *out || FAIL_IN(error, "the mmproj");
    } else if (is_gguf ? mmproj_find_beside(options->path, beside) : checkpoint_has_tower(model)) {
        *out = open_tower(model, vocabulary, is_gguf ? beside : NULL, options->threads, error);
        if (!*out) *why_not = (no_tower){"its vision tower could not be opened", *error};
    } else {
        why_not->reason =
            is_gguf
                ? "it is a text model, or no mmproj file lies beside it (bough pull fetches that)"
                : "it has no vision tower";
    }
    return true;
}

bool tower_decode(loaded_tower *self, slice contents, pixels *out, bough_error *error) {
    pthread_mutex_lock(&self->decoding);
    bool ok = image_decode(contents, out, error);
    pthread_mutex_unlock(&self->decoding);
    return ok;
}

bool tower_read_weights(loaded_tower *self, bough_error *error) {
    return self->network.device || prefetch_fill(self->prefetch, error);
}

void tower_set_host(loaded_tower *self, backend *host, const device_info *device) {
    self->network.host = host;
    self->bytes = MAX(self->bytes, budget_encoder(device, &self->network.steps));
}

void tower_place_on_cpu(loaded_tower *self, bool on_cpu) {
    if (self->network.on_cpu != on_cpu) encoder_close(&self->network);
    self->network.on_cpu = on_cpu;
}

static image_key key_of(const void *bytes, size_t length) {
    XXH128_hash_t hash = XXH3_128bits(bytes, length);
    return (image_key){hash.high64, hash.low64};
}

static image_key scoped(image_key key, cache_scope scope) {
    const struct {
        image_key key;
        cache_scope scope;
    } both = {key, scope};
    return key_of(&both, sizeof both);
}

static bool learn(loaded_tower *self, slice contents, cache_scope scope, image_facts *out,
                  bough_error *error) {
    pixels image;
    if (!tower_decode(self, contents, &image, error)) return false;
    uint64_t width = (uint64_t)image.width, height = (uint64_t)image.height;
    image_key drawn = key_of(image.bytes, width * height * 3);
    const uint64_t all[] = {drawn.high, drawn.low, width, height, self->fingerprint};
    *out = (image_facts){scoped(key_of(all, sizeof all), scope), {image.width, image.height}};
    free(image.bytes);
    return true;
}

bool tower_examine(loaded_tower *self, slice contents, cache_scope scope, image_facts *out,
                   bough_error *error) {
    image_key name = scoped(key_of(contents.data, contents.length), scope);
    size_t slot = name.low % KNOWN_FILES;
    pthread_mutex_lock(&self->lock);
    bool is_known = image_key_equal(self->known[slot].file, name);
    *out = self->known[slot].facts;
    pthread_mutex_unlock(&self->lock);
    if (is_known) return true;
    if (!learn(self, contents, scope, out, error)) return false;
    pthread_mutex_lock(&self->lock);
    self->known[slot].file = name;
    self->known[slot].facts = *out;
    pthread_mutex_unlock(&self->lock);
    return true;
}
