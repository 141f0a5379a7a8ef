#include "check.h"

#include "server/http/http.h"
#include "server/http/listener.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

/* A client that is never dropped fails its test after a minute. */
enum { PATIENCE_SECONDS = 1, STEP_MS = 100, MAX_STEPS = 600 };

static listener address;
static http_server *server;

static void admit_all(void *context, http_exchange *exchange) { (void)context, (void)exchange; }

static void drop_line(const char *line) { (void)line; }

static void answer(void *context, http_exchange *exchange) {
    (void)context;
    if (strcmp(http_path(exchange), "/slow") == 0) sleep(3 * PATIENCE_SECONDS);
    http_respond(exchange, 204, &(buffer){0});
}

static int start(void **state) {
    (void)state;
    signal(SIGPIPE, SIG_IGN);
    bough_error error;
    REQUIRE_OK(listener_open(&address, "127.0.0.1", 0, &error), error);
    http_handlers handlers = {admit_all, answer, drop_line};
    REQUIRE_OK(server = http_start(address.socket, &handlers, PATIENCE_SECONDS, &error), error);
    return 0;
}

static int stop(void **state) {
    (void)state;
    http_stop(server);
    return 0;
}

static int connect_and_send(const char *text) {
    struct sockaddr_in place;
    socklen_t size = sizeof place;
    int client = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(client >= 0 && getsockname(address.socket, (struct sockaddr *)&place, &size) == 0);
    REQUIRE(connect(client, (struct sockaddr *)&place, size) == 0);
    REQUIRE(send(client, text, strlen(text), 0) == (ssize_t)strlen(text));
    return client;
}

static void assert_answered(int client) {
    char reply[512] = "";
    REQUIRE(recv(client, reply, sizeof reply - 1, 0) > 0);
    REQUIRE(slice_starts_with(slice_of(reply), "HTTP/1.1 204 "));
}

/* Sends `drip` again and again, far more often than the idle time-out asks. */
static void assert_dropped(int client, const char *drip) {
    for (int step = 0; poll(&(struct pollfd){client, POLLIN}, 1, STEP_MS) == 0; step++) {
        REQUIRE(step < MAX_STEPS);
        send(client, drip, strlen(drip), 0);
    }
    char byte;
    assert_true(recv(client, &byte, 1, 0) <= 0);
    close(client);
}

TEST(drops_a_silent_client) { assert_dropped(connect_and_send(""), ""); }

TEST(drops_a_client_that_drips_its_body) {
    assert_dropped(connect_and_send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n"),
                   "a");
}

TEST(drops_a_client_that_drips_its_first_headers) {
    assert_dropped(connect_and_send("GET / HTTP/1.1\r\nName: "), "a");
}

TEST(waiting_for_a_reply_does_not_count_but_dripping_the_next_request_does) {
    int client = connect_and_send("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_answered(client);
    assert_dropped(client, "G");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drops_a_silent_client),
        cmocka_unit_test(drops_a_client_that_drips_its_body),
        cmocka_unit_test(drops_a_client_that_drips_its_first_headers),
        cmocka_unit_test(waiting_for_a_reply_does_not_count_but_dripping_the_next_request_does),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
