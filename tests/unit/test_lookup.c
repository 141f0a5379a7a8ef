/* The suffix index against a search of every place, and what look-up makes of its matches. */
#include "../random.h"
#include "check.h"

#include "base/numbers.h"
#include "engine/path.h"
#include "engine/speculative/lookup.h"

enum { LENGTH = 6000 };

static bough_token path[LENGTH];
static lookup copies;
static reply_memory replies;

static int longest_by_search(int length) {
    int longest = 0;
    for (int place = 1; place < length; place++) {
        int same = 0;
        while (same < place && path[place - 1 - same] == path[length - 1 - same]) same++;
        longest = MAX(longest, same);
    }
    return MIN(longest, LONGEST_MATCH);
}

/* Words recur some 150 times, which is more than one chain is walked. */
TEST(finds_the_longest_match_in_a_growing_text) {
    uint64_t dice = 1;
    for (int i = 0, from = 0; i < LENGTH; i++) {
        if (random_below(&dice, 40) == 0) from = random_below(&dice, 2) * random_below(&dice, i);
        path[i] = from ? path[from++] : random_below(&dice, 40);
    }
    suffixes_clear(&copies.index);
    int long_ones = 0;
    for (int length = 1; length <= LENGTH; length += 1 + random_below(&dice, 9)) {
        suffixes_extend(&copies.index, path, length);
        match_list found = {0};
        suffixes_find(&copies.index, path, path, length, 0, &found);
        int longest = longest_by_search(length), best = found.count ? found.items[0].length : 0;
        if (longest == 2) assert_in_range(best, 1, 2);
        if (longest != 2) assert_int_equal(best, longest);
        for (int i = 0; i < found.count; i++) {
            int same = found.items[i].length;
            assert_memory_equal(found.items[i].next - same, path + length - same,
                                same * sizeof *path);
        }
        long_ones += longest > 20;
    }
    assert_true(long_ones > 100);
}

static int next_after(const bough_token *text, int length, copied_token *out) {
    return lookup_next(&copies, lookup_begin(&copies, &replies, text, length), 0, out);
}

TEST(longer_matches_outweigh_shorter_ones) {
    const bough_token text[] = {1, 2, 50, 7, 2, 60, 8, 2, 60, 1, 2};
    copied_token next[MAX_COPIES];
    lookup_restart(&copies, 0);
    assert_int_equal(next_after(text, COUNT_OF(text), next), 2);
    assert_int_equal(next[0].token, 50);
    assert_float_equal(next[0].share, 8.0 / (8 + 1 + 1), 1e-6);
    assert_int_equal(next[1].token, 60);
    assert_int_equal(lookup_next(&copies, next[1].matches, 1, next), 2);
    assert_int_equal(next[0].length, 2);
}

TEST(a_copy_resumes_where_it_broke_off) {
    /* 5 is followed by 12 in the original and by 99 later; the copy has 77 in place of 11. */
    const bough_token text[] = {20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 11, 5,  12, 5,
                                99, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 77, 5};
    copied_token next[MAX_COPIES];
    lookup_restart(&copies, 0);
    next_after(text, 17, next);
    next_after(text, 26, next);
    assert_int_equal(next_after(text, 27, next), 2);
    assert_int_equal(next[0].token, 12);
    assert_true(next[0].share > 0.45F);
}

TEST(replies_are_kept_apart_and_the_oldest_go) {
    const bough_token old[] = {1001, 1002, 1003}, recent[] = {2001, 2002, 2003};
    copied_token next[MAX_COPIES];
    reply_memory_add(&replies, 0, old, 3);
    for (int i = 0; i < 12; i++) {
        lookup_restart(&copies, 0);
        assert_int_equal(next_after(old, 2, next), i * LENGTH < REMEMBERED_TOKENS);
        reply_memory_add(&replies, 0, recent, 3);
        reply_memory_add(&replies, 0, path, LENGTH);
        lookup_restart(&copies, 0);
        assert_int_equal(next_after(recent, 2, next), 1);
        assert_int_equal(next[0].token, 2003);
        assert_int_equal(lookup_next(&copies, next[0].matches, 1, next), 0);
    }
}

TEST(a_reply_is_found_only_in_its_own_scope) {
    enum { MINE = 0x1234567, THEIRS = 0x7654321 };
    const bough_token mine[] = {3001, 3002, 3003}, theirs[] = {3001, 3002, 3004};
    copied_token next[MAX_COPIES];
    reply_memory_add(&replies, MINE, mine, 3);
    for (int i = 0; i < 200; i++) reply_memory_add(&replies, THEIRS, theirs, 3);
    lookup_restart(&copies, MINE);
    assert_int_equal(next_after(mine, 2, next), 1);
    assert_int_equal(next[0].token, 3003);
    lookup_restart(&copies, THEIRS + (1ULL << 32)); /* whose hash chains are the same */
    assert_int_equal(next_after(mine, 2, next), 0);
}

TEST(an_images_rows_are_neither_matched_nor_proposed) {
    enum { X = IMAGE_ROW };
    const bough_token text[] = {5, X, X, X, 6, 50, 5, X, X, X, 6, 5};
    copied_token next[MAX_COPIES];
    lookup_restart(&copies, 0);
    assert_int_equal(next_after(text, COUNT_OF(text) - 1, next), 1);
    assert_int_equal(next[0].token, 50);
    assert_int_equal(next[0].length, 1);
    assert_int_equal(next_after(text, COUNT_OF(text), next), 0);
}

int main(void) {
    bough_error error;
    if (!suffixes_open(&copies.index, LENGTH, &error) || !reply_memory_open(&replies, &error))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_longest_match_in_a_growing_text),
        cmocka_unit_test(longer_matches_outweigh_shorter_ones),
        cmocka_unit_test(a_copy_resumes_where_it_broke_off),
        cmocka_unit_test(an_images_rows_are_neither_matched_nor_proposed),
        cmocka_unit_test(replies_are_kept_apart_and_the_oldest_go),
        cmocka_unit_test(a_reply_is_found_only_in_its_own_scope),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    reply_memory_close(&replies);
    suffixes_close(&copies.index);
    return failed;
}
