#include "bench/filler.h"

#include "base/numbers.h"

enum { CHOICE_BITS = 4, CHOICES = 1 << CHOICE_BITS };

/* A sentence takes one word of each row. */
static const char *const WORDS[][CHOICES] = {
    {"Yesterday", "Today", "Later", "Afterwards", "Meanwhile", "Once", "Twice", "Eventually",
     "Recently", "Overnight", "Happily", "Oddly", "Sadly", "Luckily", "Finally", "Apparently"},
    {"beekeepers", "sailors", "neighbours", "children", "potters", "shepherds", "pilgrims",
     "gardeners", "weavers", "surveyors", "musicians", "cousins", "divers", "bakers", "masons",
     "foresters"},
    {"found", "painted", "counted", "borrowed", "mended", "stacked", "weighed", "buried",
     "polished", "sketched", "traded", "dropped", "wrapped", "hid", "washed", "admired"},
    {"green", "heavy", "cracked", "ancient", "tiny", "wet", "striped", "rusty", "golden", "crooked",
     "dusty", "foreign", "hollow", "spare", "wooden", "frozen"},
    {"lanterns", "baskets", "oars", "kettles", "ladders", "saddles", "bells", "barrels", "kites",
     "mirrors", "anchors", "spoons", "drums", "boots", "wheels", "tiles"},
    {"near", "behind", "beside", "outside", "below", "beyond", "inside", "opposite", "among",
     "around", "above", "between", "under", "by", "past", "within"},
    {"orchards", "harbours", "barns", "quarries", "chapels", "meadows", "cellars", "dunes", "mills",
     "caves", "stables", "towers", "marshes", "vineyards", "cliffs", "ruins"},
};

/* Permutes the sentence numbers. Each step is invertible, so no sentence occurs twice. */
static uint32_t scramble(uint32_t number) {
    const int bits = CHOICE_BITS * COUNT_OF(WORDS);
    for (int round = 0; round < 3; round++) {
        number = (number * 0x9E3779B1U + 1) & ((1U << bits) - 1);
        number ^= number >> bits / 2;
    }
    return number;
}

static void write_sentence(buffer *out, uint32_t picks) {
    for (size_t row = 0; row < COUNT_OF(WORDS); row++, picks >>= CHOICE_BITS)
        buffer_format(out, " %s", WORDS[row][picks % CHOICES]);
    buffer_add_byte(out, '.');
}

void filler_write_sentences(buffer *out, uint32_t first, int count) {
    for (int i = 0; i < count; i++) write_sentence(out, scramble(first + (uint32_t)i));
}

int filler_write_every_word(buffer *out) {
    for (uint32_t column = 0; column < CHOICES; column++) write_sentence(out, column * 0x1111111U);
    return CHOICES;
}

bool filler_write(buffer *out, const bough_model *model, int tokens, bough_error *error) {
    if (tokens) buffer_add_text(out, "Keep these notes from my diary. They need no answer.");
    for (uint32_t sentence = 0; tokens > 0; sentence++) {
        size_t start = out->length, count;
        filler_write_sentences(out, sentence, 1);
        bough_token *ids;
        if (!buffer_check(out, error) ||
            !bough_tokenize(model, out->data + start, out->length - start, 0, &ids, &count, error))
            return false;
        bough_free(ids);
        tokens -= MAX((int)count, 1);
    }
    return true;
}
