#include "cli/launch/target.h"

#include "base/json.h"
#include "server/http/access.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 20, MAX_REPLY_BYTES = 8 << 20, MAX_REPLY_VALUES = 100000 };

static size_t on_body(char *bytes, size_t size, size_t count, void *context) {
    buffer *body = context;
    buffer_add(body, bytes, size * count);
    return body->failed || body->length > MAX_REPLY_BYTES ? 0 : size * count;
}

static bool get_props(const launch_target *target, long *status, buffer *body, bough_error *error) {
    CURL *curl = curl_easy_init();
    if (!curl) return FAIL_MEMORY(error);
    char url[sizeof target->url + 8];
    snprintf(url, sizeof url, "%s/props", target->url);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, target->key);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    buffer_truncate(body, 0);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    curl_easy_cleanup(curl);
    if (result == CURLE_COULDNT_CONNECT)
        return FAIL(error, BOUGH_NOT_FOUND, "cannot connect to %s", target->url);
    return !result || FAIL(error, BOUGH_IO, "cannot read %s: %s", url, curl_easy_strerror(result));
}

/* Replaces special characters, since an agent may interpret them: opencode would expand {file:...}.
 * Bough accepts any model name in a request. */
static void set_model(launch_target *out, slice name) {
    snprintf(out->model, sizeof out->model, "%s", name.length ? name.data : "model");
    for (char *c = out->model; *c; c++)
        if (!isalnum((uint8_t)*c) && (c == out->model || !strchr("-._/:", *c))) *c = '_';
}

static bool read_props(launch_target *out, long status, const json *props, bough_error *error) {
    slice refusal = json_string(json_get(json_get(props, "error"), "message"));
    if (status == 401)
        return FAIL(error, BOUGH_INVALID,
                    "the server at %s %s; give it in --api-key or BOUGH_API_KEY", out->url,
                    out->key ? "has another API key" : "needs an API key");
    if (status == 403 && refusal.length)
        return FAIL(error, BOUGH_INVALID, "the server at %s says: %s", out->url, refusal.data);
    int64_t context =
        json_integer(json_get(json_get(props, "default_generation_settings"), "n_ctx"), 0);
    if (context < 2 || context > 1 << 24)
        return FAIL(error, BOUGH_INVALID,
                    "what answers at %s is not a Bough server (status %ld); --url names another",
                    out->url, status);
    out->context = (int)context;
    set_model(out, json_string(json_get(props, "model_alias")));
    out->reasons =
        json_flag(json_get(json_get(props, "chat_template_caps"), "supports_thinking"), false);
    out->has_vision = json_flag(json_get(json_get(props, "modalities"), "vision"), false);
    return true;
}

bool target_ask(launch_target *out, const char *url, const char *key, bough_error *error) {
    *out = (launch_target){.key = key};
    if (!address_read(url, out->url))
        return FAIL(error, BOUGH_INVALID, "--url takes an address such as http://127.0.0.1:8000");
    if (key && !access_check_key(key, error)) return false;
    buffer body = {0};
    long status = 0;
    bool ok = get_props(out, &status, &body, error);
    for (int tries = 0; ok && status == 503 && strstr(buffer_view(&body).data, "Loading");
         tries++) {
        if (!tries) fputs("waiting for the server to load its model\n", stderr);
        sleep(1);
        ok = get_props(out, &status, &body, error);
    }
    json *props = NULL;
    bough_error ignored; /* read_props says what is wrong with any other answer */
    if (ok) json_parse(buffer_view(&body), MAX_REPLY_VALUES, &props, &ignored);
    ok = ok && read_props(out, status, props, error);
    json_free(props);
    buffer_free(&body);
    return ok;
}
