/* The prefix cache on disk, and a soak of everything at once. */
#include "../random.h"
#include "check.h"
#include "replies.h"
#include "talks.h"

#include "base/folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONTEXT = 8192, ROOMY = 1024, FILE_CHARGE = 16 << 10 };

static talk_bench bench;
static talk one, other;
static bool stateful;
static char folder[] = "/tmp/bough-cache-XXXXXX";

static void start_with(uint64_t bound, int context, int pages) {
    bough_engine_options options = {context, 3, .cache_folder = folder, .cache_disk = bound};
    talks_start(&bench, stateful, options, pages);
    bough_error why;
    REQUIRE_OK(engine_disk_bound(bench.engine, &why), why);
}

static void start(void) { start_with(0, CONTEXT, ROOMY); }
static void stop(void) { bough_engine_stop(bench.engine); }

/* Returns the cached tokens, as a fresh engine finds them. */
static int ask_afresh(const talk *history, int reply) {
    start();
    int cached = talk_ask(&bench, history, reply);
    stop();
    return cached;
}

static int empty_folder(void **state) {
    (void)state;
    bough_error error;
    uint64_t freed = 0;
    one.length = other.length = 0;
    talk_say(&bench, &one, 3000);
    talk_say(&bench, &other, 3000);
    talk_prompt(&one);
    talk_prompt(&other);
    return folder_remove(folder, &freed, &error) ? 0 : -1;
}

/* All but the one that tells other processes the bound. */
static path_list files(void) {
    path_list all = {0}, names = {0};
    bough_error error;
    REQUIRE_OK(folder_files(folder, &all, &error), error);
    for (size_t i = 0; i < all.count; i++)
        if (!slice_starts_with(slice_of(all.items[i]), "bound-"))
            REQUIRE_OK(path_list_add(&names, all.items[i], &error), error);
    path_list_free(&all);
    return names;
}

static size_t file_count(void) {
    path_list names = files();
    size_t count = names.count;
    path_list_free(&names);
    return count;
}

static int open_file(const char *name) {
    char path[PATH_BYTES];
    bough_error error;
    REQUIRE(path_format(path, &error, "%s/%s", folder, name));
    int descriptor = open(path, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    REQUIRE(descriptor >= 0);
    return descriptor;
}

static int whole_pages(int tokens) { return tokens / PAGE_TOKENS * PAGE_TOKENS; }

TEST(a_restart_keeps_prompts_and_replies) {
    assert_int_equal(ask_afresh(&one, 200), 0);
    assert_int_equal(ask_afresh(&one, 200), stateful ? 3000 : whole_pages(3003));
    talk_add_reply(&one, 200);
    talk_say(&bench, &one, 50);
    assert_int_equal(ask_afresh(&one, 5), stateful ? 3203 : whole_pages(3203));
    one.tokens[2500] = 3;
    assert_in_range(ask_afresh(&one, 5), stateful ? 2000 : whole_pages(2500), 2500);
}

TEST(what_memory_has_lost_comes_back_from_disk) {
    ask_afresh(&one, 5);
    start_with(0, 3072, 64);
    assert_true(talk_ask(&bench, &one, 5) >= whole_pages(3000));
    assert_int_equal(talk_ask(&bench, &other, 5), 0);
    assert_true(talk_ask(&bench, &one, 5) >= whole_pages(3000));
    stop();
}

TEST(other_weights_find_nothing) {
    ask_afresh(&one, 5);
    bench.model->fingerprint++;
    assert_int_equal(ask_afresh(&one, 5), 0);
    bench.model->fingerprint--;
    assert_true(ask_afresh(&one, 5) > 0);
}

TEST(other_kv_types_find_nothing) {
    ask_afresh(&one, 5);
    kv_types *types = &bench.model->steps.kv;
    const kv_types own = *types, others[] = {{KV_Q4, own.values}, {own.keys, KV_Q4}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        *types = others[i]; /* which changes no byte of the fake's */
        assert_int_equal(ask_afresh(&one, 5), 0);
    }
    *types = own;
    assert_true(ask_afresh(&one, 5) > 0);
}

TEST(a_restored_system_prompt_outlasts_a_long_conversation) {
    one.length = 0;
    talk_say(&bench, &one, 700);
    static talk system;
    system = one;
    for (int talks = 0; talks < 3; talks++) {
        one = system;
        one.tokens[one.length++] = 3 + talks;
        start();
        for (int turn = 0; turn < 20; turn++) {
            talk_say(&bench, &one, 300);
            talk_prompt(&one);
            int cached = talk_ask(&bench, &one, 1);
            if (talks && !turn) assert_int_equal(cached, stateful ? 700 : whole_pages(700));
        }
        stop();
    }
}

static void damage(int descriptor, int how) {
    off_t size = lseek(descriptor, 0, SEEK_END), at = random_below(&bench.dice, (int)size);
    uint8_t byte = 0;
    if (how == 0) {
        REQUIRE(ftruncate(descriptor, at) == 0);
    } else {
        REQUIRE(pread(descriptor, &byte, 1, at) == 1);
        byte ^= 1 << random_below(&bench.dice, 8);
        REQUIRE(pwrite(descriptor, &byte, 1, at) == 1);
    }
}

static void damage_files(int one_in, int how) {
    path_list names = files();
    for (size_t i = 0; i < names.count; i++) {
        if (random_below(&bench.dice, one_in)) continue;
        int descriptor = open_file(names.items[i]);
        if (lseek(descriptor, 0, SEEK_END) > 0) damage(descriptor, how);
        close(descriptor);
    }
    path_list_free(&names);
}

TEST(a_damaged_file_costs_a_recompute_and_is_mended) {
    ask_afresh(&one, 5);
    int whole = ask_afresh(&one, 5), losses = 0;
    for (int round = 0; round < 40; round++) {
        damage_files(round % 4 ? 25 : 2, round % 2);
        losses += ask_afresh(&one, 5) < whole;
    }
    assert_true(losses > 20);
    assert_int_equal(ask_afresh(&one, 5), whole);
}

TEST(the_folder_keeps_to_its_bound_and_to_itself) {
    enum { FILES = 70 };
    start_with((uint64_t)FILES * FILE_CHARGE, CONTEXT, ROOMY);
    close(open_file("notes.txt"));
    talk_ask(&bench, &one, 5);
    talk_ask(&bench, &other, 5);
    stop();
    assert_in_range(file_count(), FILES - 8, FILES + 1);
    /* The newer conversation is whole, and the older has lost its end, not its start. */
    assert_true(ask_afresh(&other, 5) >= whole_pages(3000));
    assert_in_range(ask_afresh(&one, 5), stateful ? 0 : 10 * PAGE_TOKENS, 24 * PAGE_TOKENS);

    size_t before = file_count();
    start_with(1, CONTEXT, ROOMY);
    one.tokens[0] = 3;
    talk_ask(&bench, &one, 5);
    stop();
    assert_int_equal(file_count(), before);
    path_list left = files();
    assert_true(path_list_has(&left, "notes.txt"));
    path_list_free(&left);
}

TEST(only_the_user_can_read_it) {
    REQUIRE(mkdir(folder, 0777) == 0);
    mode_t mask = umask(0);
    ask_afresh(&one, 5);
    umask(mask);
    struct stat status;
    REQUIRE(stat(folder, &status) == 0);
    assert_int_equal(status.st_mode & 0777, 0700);
    path_list names = files();
    REQUIRE(names.count > 40);
    int descriptor = open_file(names.items[0]);
    REQUIRE(fstat(descriptor, &status) == 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    close(descriptor);
    path_list_free(&names);
}

TEST(no_cache_writes_nothing) {
    start();
    bough_request_options options = talk_request(&one, 5);
    options.no_cache = true;
    fake_check_reply(replies_submit(bench.engine, &options), &options);
    stop();
    assert_int_equal(file_count(), 0);
}

/* Goes on from a random point of a random conversation. */
static void branch(talk *history, const talk *source, int context) {
    int kept = random_below(&bench.dice, 3) ? source->length
                                            : random_below(&bench.dice, source->length + 1);
    history->length = kept > context - 400 ? kept / 3 : kept;
    memmove(history->tokens, source->tokens, (size_t)history->length * sizeof(bough_token));
    talk_say(&bench, history, 1 + random_below(&bench.dice, 250));
    talk_prompt(history);
}

/* Stopping the engine checks that no page has leaked. */
TEST(a_soak_in_little_memory_gives_every_reply_right) {
    enum { OPEN = 6, SHORT_CONTEXT = 1280 };
    static talk all[OPEN];
    bough_request_options asked[OPEN];
    int cached = 0;
    for (int life = 0; life < 6; life++) {
        start_with(life % 2 ? 0 : 60 * FILE_CHARGE, SHORT_CONTEXT, 20 + 9 * life);
        engine_set_draft_shape(bench.engine, DRAFT_TREE);
        bough_request *requests[OPEN] = {0};
        for (int round = 0; round < 120; round++) {
            int i = random_below(&bench.dice, OPEN);
            if (requests[i] && random_below(&bench.dice, 4)) {
                cached += fake_check_reply(requests[i], &asked[i]).cached_tokens;
                talk_add_reply(&all[i], asked[i].max_tokens);
            } else {
                bough_request_close(requests[i]);
            }
            branch(&all[i], &all[round % 3 ? i : random_below(&bench.dice, OPEN)], SHORT_CONTEXT);
            asked[i] = talk_request(&all[i], 1 + random_below(&bench.dice, 100));
            asked[i].priority = random_below(&bench.dice, 3);
            asked[i].no_cache = !random_below(&bench.dice, 12);
            requests[i] = replies_submit(bench.engine, &asked[i]);
        }
        for (int i = 0; i < OPEN; i++) bough_request_close(requests[i]);
        stop();
        damage_files(5, 1);
    }
    assert_true(cached > 40000);
}

#define CASE(test) cmocka_unit_test_setup(test, empty_folder)

/* With an argument, only the soak runs, and with that seed. */
int main(int count, char **arguments) {
    if (count > 1) {
        bench.dice = strtoull(arguments[1], NULL, 10);
        cmocka_set_test_filter("a_soak*");
    }
    if (!mkdtemp(folder)) return 1;
    const struct CMUnitTest tests[] = {
        CASE(a_restart_keeps_prompts_and_replies),
        CASE(what_memory_has_lost_comes_back_from_disk),
        CASE(other_weights_find_nothing),
        CASE(other_kv_types_find_nothing),
        CASE(a_restored_system_prompt_outlasts_a_long_conversation),
        CASE(a_damaged_file_costs_a_recompute_and_is_mended),
        CASE(the_folder_keeps_to_its_bound_and_to_itself),
        CASE(only_the_user_can_read_it),
        CASE(no_cache_writes_nothing),
        CASE(a_soak_in_little_memory_gives_every_reply_right),
    };
    int failed = cmocka_run_group_tests_name("dense", tests, NULL, NULL);
    stateful = true;
    failed += cmocka_run_group_tests_name("with a state", tests, NULL, NULL);
    bough_model_close(bench.model);
    return failed - empty_folder(NULL);
}
