#include "cli/bench/compare/client.h"

#include "base/clock.h"
#include "base/memory.h"
#include "cli/terminal/interrupt.h"

#include <curl/curl.h>
#include <stdio.h>

enum { CONNECT_SECONDS = 10, GET_SECONDS = 20, POLL_MS = 200 };

typedef struct {
    CURL *curl;
    stream *reply;
    CURLcode result;
    bough_error fault; /* why the reply was abandoned, if the result is CURLE_WRITE_ERROR */
} transfer;

bool client_pause(int wait_ms, bough_error *error) {
    return !interrupt_take(wait_ms) || FAIL(error, BOUGH_CANCELLED, "interrupted");
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context) {
    transfer *self = context;
    slice arrived = {bytes, size * count};
    return stream_feed(self->reply, arrived, clock_seconds(), &self->fault) ? arrived.length : 0;
}

static bool open_transfer(transfer *self, const endpoint *server, const char *path, stream *reply,
                          bough_error *error) {
    char url[ADDRESS_BYTES + 32];
    snprintf(url, sizeof url, "%s%s", server->url, path);
    self->reply = reply;
    self->curl = curl_easy_init();
    if (!self->curl) return FAIL_MEMORY(error);
    curl_easy_setopt(self->curl, CURLOPT_URL, url);
    curl_easy_setopt(self->curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(self->curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(self->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(self->curl, CURLOPT_XOAUTH2_BEARER, server->key);
    curl_easy_setopt(self->curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(self->curl, CURLOPT_WRITEDATA, self);
    return true;
}

static long status_of(const transfer *self) {
    long status = 0;
    curl_easy_getinfo(self->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool check_result(const transfer *self, const endpoint *server, bough_error *error) {
    if (self->result == CURLE_WRITE_ERROR) *error = self->fault;
    if (self->result == CURLE_COULDNT_CONNECT)
        return FAIL(error, BOUGH_NOT_FOUND, "cannot connect to %s", server->url);
    return self->result != CURLE_WRITE_ERROR &&
           (!self->result || FAIL(error, BOUGH_IO, "cannot read from %s: %s", server->url,
                                  curl_easy_strerror(self->result)));
}

/* Returns the body of a response that is not an event stream. *parsed gets its JSON, or NULL. */
static slice plain_body(stream *reply, json **parsed) {
    bough_error ignored;
    buffer_add(&reply->other, reply->line.data, reply->line.length);
    json_parse(buffer_view(&reply->other), MAX_ANSWER_VALUES, parsed, &ignored);
    return buffer_view(&reply->other);
}

bool client_get(const endpoint *server, const char *path, json **out, bough_error *error) {
    transfer self = {0};
    stream reply = {0};
    *out = NULL;
    if (!open_transfer(&self, server, path, &reply, error)) return false;
    curl_easy_setopt(self.curl, CURLOPT_TIMEOUT, (long)GET_SECONDS);
    self.result = curl_easy_perform(self.curl);
    bool ok = check_result(&self, server, error);
    if (ok && status_of(&self) == 503) ok = FAIL(error, BOUGH_BUSY, "status 503 from %s", path);
    if (ok && status_of(&self) == 200) plain_body(&reply, out);
    curl_easy_cleanup(self.curl);
    stream_free(&reply);
    return ok;
}

static bool check_reply(const transfer *self, const endpoint *server, bough_error *error) {
    if (!check_result(self, server, error)) return false;
    long status = status_of(self);
    if (status == 200) return stream_end(self->reply, clock_seconds(), error);
    json *parsed;
    slice body = plain_body(self->reply, &parsed), message = error_message_in(parsed);
    error_set(error,
              status == 503                    ? BOUGH_BUSY
              : status == 400 || status == 422 ? BOUGH_UNSUPPORTED
                                               : BOUGH_INVALID,
              "refused with status %ld%s: %.300s", status, status == 401 ? " (see --api-key)" : "",
              message.length ? message.data : body.data);
    json_free(parsed);
    return false;
}

static bool run_all(CURLM *all, transfer *transfers, int count, bough_error *error) {
    for (int i = 0; i < count; i++) transfers[i].reply->sent = clock_seconds();
    for (int running = 1; running;) {
        CURLMcode code = curl_multi_perform(all, &running);
        if (!code && running) code = curl_multi_poll(all, NULL, 0, POLL_MS, NULL);
        if (code) return FAIL(error, BOUGH_IO, "%s", curl_multi_strerror(code));
        if (!client_pause(0, error)) return false;
    }
    int left;
    for (const CURLMsg *done; (done = curl_multi_info_read(all, &left));)
        for (int i = 0; i < count; i++)
            if (transfers[i].curl == done->easy_handle) transfers[i].result = done->data.result;
    return true;
}

bool client_chat(const endpoint *server, const buffer *bodies, int count, stream *out,
                 bough_error *error) {
    transfer *transfers = NEW_ARRAY(transfer, count, error);
    CURLM *all = curl_multi_init();
    /* An empty Expect header saves a long prompt the round trip of "100 Continue". */
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    bool ok = (transfers && all && headers && curl_slist_append(headers, "Expect:")) ||
              FAIL_MEMORY(error);
    for (int i = 0; ok && i < count; i++) {
        ok = buffer_check(&bodies[i], error) &&
             open_transfer(&transfers[i], server, "/v1/chat/completions", &out[i], error);
        if (!ok) break;
        curl_easy_setopt(transfers[i].curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(transfers[i].curl, CURLOPT_POSTFIELDS, bodies[i].data);
        ok = !curl_multi_add_handle(all, transfers[i].curl) || FAIL_MEMORY(error);
    }
    ok = ok && run_all(all, transfers, count, error);
    for (int i = 0; transfers && i < count && transfers[i].curl; i++) {
        ok = ok && check_reply(&transfers[i], server, error);
        curl_multi_remove_handle(all, transfers[i].curl);
        curl_easy_cleanup(transfers[i].curl);
    }
    curl_multi_cleanup(all);
    curl_slist_free_all(headers);
    free(transfers);
    return ok;
}
