/* A tuning record is read back exactly, or not at all. */
#include "check.h"

#include "base/file.h"
#include "base/folder.h"
#include "base/tuning.h"

#include <math.h>
#include <stdlib.h>

static char folder[] = "/tmp/bough-tuning-XXXXXX";
static const double SAVED[] = {0.1, -3e300, 7};
static const tuning_record RECORD = {folder, "kind", 1, {{0xabc, 2, 3, 4}}};

static void save(const tuning_record *record, const double numbers[3]) {
    bough_error error;
    REQUIRE_OK(tuning_save(record, numbers, 3, &error), error);
}

static bool loads(const tuning_record *record, size_t count) {
    double numbers[4] = {0}, untouched[4] = {0};
    bool loaded = tuning_load(record, numbers, count);
    assert_memory_equal(numbers, loaded ? SAVED : untouched, sizeof SAVED);
    return loaded;
}

TEST(only_the_same_kind_version_key_and_count_are_read) {
    assert_false(loads(&RECORD, 3));
    save(&RECORD, SAVED);
    assert_true(loads(&RECORD, 3));
    assert_false(loads(&RECORD, 2) || loads(&RECORD, 4));
    assert_false(loads(&(tuning_record){folder, "other", 1, RECORD.key}, 3));
    assert_false(loads(&(tuning_record){folder, "kind", 2, RECORD.key}, 3));
    assert_false(loads(&(tuning_record){folder, "kind", 1, {{0xabc, 2, 3, 5}}}, 3));
}

TEST(a_damaged_record_is_ignored) {
    save(&RECORD, SAVED);
    char path[PATH_BYTES];
    bough_error error;
    buffer bytes = {0};
    REQUIRE_OK(path_format(path, &error, "%s/kind-0000000000000abc", folder) &&
                   file_read_all(path, 1000, &bytes, &error),
               error);
    for (size_t at = 0; at < bytes.length; at += 5) {
        bytes.data[at] ^= 1;
        REQUIRE_OK(path_replace(path, buffer_view(&bytes), &error), error);
        assert_false(loads(&RECORD, 3));
        bytes.data[at] ^= 1;
        REQUIRE_OK(path_replace(path, (slice){bytes.data, at}, &error), error);
        assert_false(loads(&RECORD, 3));
    }
    buffer_free(&bytes);
}

TEST(numbers_that_are_not_finite_are_ignored) {
    save(&RECORD, (double[]){1, NAN, 2});
    assert_false(loads(&RECORD, 3));
    save(&RECORD, (double[]){1, 2, -INFINITY});
    assert_false(loads(&RECORD, 3));
}

TEST(nothing_is_kept_without_a_folder) {
    const tuning_record nowhere = {NULL, "kind", 1};
    save(&nowhere, SAVED);
    assert_false(loads(&nowhere, 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_same_kind_version_key_and_count_are_read),
        cmocka_unit_test(a_damaged_record_is_ignored),
        cmocka_unit_test(numbers_that_are_not_finite_are_ignored),
        cmocka_unit_test(nothing_is_kept_without_a_folder),
    };
    if (!mkdtemp(folder)) return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    uint64_t freed = 0;
    bough_error error;
    return failed + !folder_remove(folder, &freed, &error);
}
