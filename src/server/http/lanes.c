#include "server/http/lanes.h"

#include "base/numbers.h"

enum { LIGHT_AT_ONCE = 8, HEAVY_BYTES = 32 << 20 };
/* An estimate of the memory that turning a request into tokens takes: this many copies of its JSON
 * tree, and this many bytes for each byte of its body. */
enum { TREE_COPIES = 2, BYTES_A_BYTE = 16 };

static const struct {
    const char *type;
    lane_kind lane;
} SLOW_PARTS[] = {
    {"image", LANE_IMAGES},         {"image_url", LANE_IMAGES},
    {"input_image", LANE_IMAGES},   {"computer_screenshot", LANE_IMAGES},
    {"document", LANE_DOCUMENTS},   {"file", LANE_DOCUMENTS},
    {"input_file", LANE_DOCUMENTS},
};

void lanes_init(lanes *out) {
    for (lane_kind kind = 0; kind < LANE_KINDS; kind++) {
        out->light[kind] = FIFO_SEMAPHORE(LIGHT_AT_ONCE);
        out->heavy[kind] = FIFO_SEMAPHORE(1);
    }
}

bool lane_is_heavy(size_t length, size_t weight) {
    return TREE_COPIES * weight + BYTES_A_BYTE * length > HEAVY_BYTES;
}

static lane_kind slower(lane_kind a, lane_kind b) { return MAX(a, b); }

static lane_kind lane_of_part(const json *part) {
    slice type = json_string(json_get(part, "type"));
    for (size_t i = 0; i < COUNT_OF(SLOW_PARTS); i++)
        if (slice_is(type, SLOW_PARTS[i].type)) return SLOW_PARTS[i].lane;
    bool has_image = json_get(part, "image_url") || json_count(json_get(part, "images"));
    return has_image ? LANE_IMAGES : LANE_TEXT;
}

/* Parts may be nested, as in a tool's result. */
static lane_kind lane_within(const json *value) {
    lane_kind lane = lane_of_part(value);
    for (size_t i = 0; json_kind_of(value) == JSON_ARRAY && i < json_count(value); i++)
        lane = slower(lane, lane_within(json_at(value, i)));
    for (json_member member = {0}; json_next(value, &member);)
        lane = slower(lane, lane_within(member.value));
    return lane;
}

lane_kind lane_of(const json *body) {
    return slower(lane_within(json_get(body, "messages")), lane_within(json_get(body, "input")));
}
