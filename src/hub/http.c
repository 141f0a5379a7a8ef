#include "hub/http.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "hub/settings.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <strings.h>

enum {
    MAX_REDIRECTS = 10,
    MAX_TRIES = 7,         /* consecutive tries without progress: 16 seconds of waiting in all */
    MAX_FIRST_TRIES = 3,   /* if the hub has never answered, since the network is probably down */
    MAX_WAIT_SECONDS = 60, /* the total wait over such consecutive tries */
    MAX_REFUSAL_BYTES = 1 << 20,
    MAX_REPLY_BYTES = 64 << 20,
    CONNECT_SECONDS = 15,
};
static const double FIRST_WAIT_SECONDS = 0.25;

/* What one reply's headers said. */
typedef struct {
    long status;
    int64_t range_start; /* -1 without a Content-Range */
    double wait;         /* seconds that the server asks for; -1 if it does not */
    bool gated;
    char reason[200];
} reply;

struct hub_client {
    CURL *curl;
    char *endpoint;
    buffer origin, token;
    struct curl_slist *authorization;
    double stall_seconds;
    bool answered;

    /* The request under way */
    buffer url, url_origin, link;
    reply reply;
    hub_sink *sink;
    bough_error *error;
    bool in_body, sink_failed;
    size_t refusal_bytes;
    double last_heard;
    char curl_message[CURL_ERROR_SIZE];
};

typedef enum { DONE, TRY_AGAIN, GIVE_UP } outcome;

void hub_pause(double seconds) {
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

static void set_text(buffer *out, const char *text) {
    buffer_truncate(out, 0);
    buffer_add_text(out, text);
}

/* Sets `out` to "scheme://host[:port]". Fails with `complaint` unless the URL is http or https. */
static bool origin_of(const char *url, buffer *out, const char *complaint, bough_error *error) {
    CURLU *parts = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool ok = parts && !curl_url_set(parts, CURLUPART_URL, url, 0) &&
              !curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) &&
              !curl_url_get(parts, CURLUPART_HOST, &host, 0) &&
              (strcasecmp(scheme, "https") == 0 || strcasecmp(scheme, "http") == 0);
    buffer_truncate(out, 0);
    if (ok) {
        buffer_format(out, "%s://%s", scheme, host);
        CURLUcode result = curl_url_get(parts, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        if (result == CURLUE_OK) buffer_format(out, ":%s", port);
        ok = result == CURLUE_OK || result == CURLUE_NO_PORT;
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return ok ? buffer_check(out, error) : FAIL(error, BOUGH_INVALID, "%s", complaint);
}

static bool is_at_hub(const hub_client *client) {
    return strcasecmp(client->url_origin.data, client->origin.data) == 0;
}

static bool keep_reply(void *context, slice bytes, bough_error *error) {
    buffer *text = context;
    if (text->length + bytes.length > MAX_REPLY_BYTES)
        return FAIL(error, BOUGH_INVALID, "the hub's reply is larger than %d MiB",
                    MAX_REPLY_BYTES >> 20);
    buffer_add(text, bytes.data, bytes.length);
    return buffer_check(text, error);
}

static bool drop_reply(void *context, bough_error *error) {
    buffer_truncate(context, 0);
    return buffer_check(context, error);
}

hub_sink hub_sink_into(buffer *bytes) { return (hub_sink){bytes, keep_reply, drop_reply}; }

/* ---- libcurl's callbacks ---- */

/* Retry-After holds seconds or a date. */
static double read_wait(const char *value) {
    char *end;
    long seconds = strtol(value, &end, 10);
    if (end > value && !*end) return (double)MAX(seconds, 0);
    time_t when = curl_getdate(value, NULL), now = time(NULL);
    return when < 0 ? -1 : (double)MAX(when - now, 0);
}

/* Keeps the server's error text for a message, unless it contains the access token. */
static void keep_reason(hub_client *client, const char *value) {
    if (client->token.length && strstr(value, client->token.data)) return;
    char *out = client->reply.reason;
    snprintf(out, sizeof client->reply.reason, "%s", value);
    for (; *out; out++)
        if ((uint8_t)*out < ' ' || (uint8_t)*out > '~') *out = '?';
}

static void read_header(hub_client *client, const char *name, const char *value) {
    reply *seen = &client->reply;
    if (strcasecmp(name, "Content-Range") == 0 && strncasecmp(value, "bytes ", 6) == 0)
        seen->range_start = strtoll(value + 6, NULL, 10);
    if (strcasecmp(name, "Retry-After") == 0) seen->wait = read_wait(value);
    if (strcasecmp(name, "RateLimit") == 0 && seen->wait < 0) {
        const char *spent = strstr(value, ";r=0;t="); /* as in "api";r=0;t=55 */
        if (spent) seen->wait = (double)strtol(spent + strlen(";r=0;t="), NULL, 10);
    }
    if (strcasecmp(name, "X-Error-Code") == 0) seen->gated = strcmp(value, "GatedRepo") == 0;
    if (strcasecmp(name, "X-Error-Message") == 0) keep_reason(client, value);
    if (strcasecmp(name, "Link") == 0) buffer_format(&client->link, "%s,", value);
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context) {
    hub_client *client = context;
    client->last_heard = clock_seconds();
    size_t length = size * count;
    while (length && strchr("\r\n \t", bytes[length - 1])) length--;
    char *line = memory_text(bytes, length, client->error);
    if (!line) {
        client->sink_failed = true;
        return 0;
    }
    char *colon = strchr(line, ':');
    if (colon) {
        *colon++ = '\0';
        read_header(client, line, colon + strspn(colon, " \t"));
    }
    free(line);
    return size * count;
}

static bool start_over(hub_sink *sink, bough_error *error) {
    if (!sink->have) return true;
    sink->have = 0;
    return sink->rewind(sink->context, error);
}

static bool range_fits(const hub_client *client) {
    return client->reply.range_start == (int64_t)(client->sink->start + client->sink->have);
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context) {
    hub_client *client = context;
    hub_sink *sink = client->sink;
    size_t length = size * count;
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206)
        return (client->refusal_bytes += length) > MAX_REFUSAL_BYTES ? 0 : length;
    if (!client->in_body && status == 206 && !range_fits(client)) return 0;
    if (sink->is_part && (status == 200 || length > sink->size - sink->have)) {
        error_set(client->error, BOUGH_IO, "%s does not serve ranges", client->url_origin.data);
        sink->range_ignored = client->sink_failed = true;
        return 0;
    }
    bool ok = client->in_body || status == 206 || start_over(sink, client->error);
    client->in_body = true;
    client->sink_failed = !ok || !sink->write(sink->context, (slice){bytes, length}, client->error);
    if (client->sink_failed) return 0;
    sink->have += length;
    client->last_heard = clock_seconds(); /* time spent on a slow disk is not a network stall */
    return length;
}

static int on_tick(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    (void)a, (void)b, (void)c, (void)d;
    const hub_client *client = context;
    if (!client->sink) return 0; /* libcurl also calls while it closes a connection */
    bool stalled = clock_seconds() - client->last_heard > client->stall_seconds;
    if (client->sink->tick) client->sink->tick(client->sink->context);
    return stalled;
}

/* ---- The client ---- */

/* libcurl reads the proxy variables itself, but not those that name certificates. */
static void set_options(hub_client *client) {
    CURL *curl = client->curl;
    const char *bundle = HUB_SETTING("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE");
    const char *folder = HUB_SETTING("SSL_CERT_DIR");
    if (bundle) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (bundle) curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, bundle);
    if (folder) curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bough/" BOUGH_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->curl_message);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, client);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, client);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static bool set_endpoint(hub_client *client, bough_error *error) {
    const char *given = HUB_SETTING("HF_ENDPOINT");
    slice endpoint = slice_of(given ? given : "https://huggingface.co");
    while (slice_ends_with(endpoint, "/")) endpoint.length--;
    client->endpoint = memory_text(endpoint.data, endpoint.length, error);
    return client->endpoint &&
           origin_of(client->endpoint, &client->origin,
                     "HF_ENDPOINT is not an https:// or http:// address", error);
}

static bool set_token(hub_client *client, bough_error *error) {
    if (!hub_token(&client->token, error)) return false;
    if (!client->token.length) return true;
    char *header = memory_format(error, "Authorization: Bearer %s", client->token.data);
    if (header) client->authorization = curl_slist_append(NULL, header);
    free(header);
    return client->authorization || FAIL_MEMORY(error);
}

hub_client *hub_client_open(bough_error *error) {
    hub_client *client = NEW(hub_client, error);
    if (!client) return NULL;
    client->stall_seconds = hub_stall_seconds();
    client->curl = curl_easy_init();
    if (!client->curl) error_set(error, BOUGH_IO, "cannot start libcurl");
    if (!client->curl || !set_endpoint(client, error) || !set_token(client, error)) {
        hub_client_close(client);
        return NULL;
    }
    set_options(client);
    return client;
}

void hub_client_close(hub_client *client) {
    if (!client) return;
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->authorization);
    free(client->endpoint);
    buffer_free(&client->origin);
    buffer_free(&client->token);
    buffer_free(&client->url);
    buffer_free(&client->url_origin);
    buffer_free(&client->link);
    free(client);
}

const char *hub_client_endpoint(const hub_client *client) { return client->endpoint; }

bool hub_client_dropped_token(const hub_client *client) {
    return client->token.length && !client->authorization;
}

/* ---- What went wrong ---- */

static outcome explain_network(const hub_client *client, CURLcode result, bough_error *error) {
    const char *origin = client->url_origin.data;
    const char *detail = *client->curl_message ? client->curl_message : curl_easy_strerror(result);
    switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        error_set(error, BOUGH_IO,
                  "cannot trust %s (%s); SSL_CERT_FILE or CURL_CA_BUNDLE names the certificates "
                  "to trust",
                  origin, detail);
        return GIVE_UP;
    case CURLE_ABORTED_BY_CALLBACK:
        error_set(error, BOUGH_IO, "%s sent nothing for %g seconds", origin, client->stall_seconds);
        return TRY_AGAIN;
    default:
        if (client->reply.status)
            error_set(error, BOUGH_IO, "the connection to %s broke (%s)", origin, detail);
        else
            error_set(error, BOUGH_IO, "cannot reach %s (%s); check the network and any proxy",
                      origin, detail);
        return TRY_AGAIN;
    }
}

static void explain_denial(const hub_client *client, const char *answer, bough_error *error) {
    const char *cause = client->reply.gated
                            ? "the repository is gated: accept its terms on its page"
                            : "the repository does not exist, or is private or gated";
    const char *remedy =
        hub_client_dropped_token(client)
            ? "The token in use (HF_TOKEN or the token file) was rejected, and may have expired"
        : client->token.length ? "The token in use (HF_TOKEN or the token file) is not valid for it"
                               : "To use your account, set HF_TOKEN to an access token";
    error_set(error, BOUGH_NOT_FOUND, "%s. %s; see %s/settings/tokens (%s)", cause, remedy,
              client->origin.data, answer);
}

static outcome explain_status(const hub_client *client, bough_error *error) {
    const reply *seen = &client->reply;
    const char *origin = client->url_origin.data;
    char answer[sizeof seen->reason + 32];
    snprintf(answer, sizeof answer, "HTTP %ld%s%s", seen->status, *seen->reason ? ": " : "",
             seen->reason);
    if (seen->status == 429) {
        char when[48] = "later";
        if (seen->wait > 0) snprintf(when, sizeof when, "in %.0f seconds", seen->wait);
        error_set(error, BOUGH_BUSY, "too many requests to %s (%s); try again %s%s", origin, answer,
                  when, client->authorization ? "" : ", or set HF_TOKEN for a higher limit");
        return TRY_AGAIN;
    }
    if (is_at_hub(client) && (seen->status == 401 || seen->status == 403)) {
        explain_denial(client, answer, error);
        return GIVE_UP;
    }
    if (seen->status == 404) {
        error_set(error, BOUGH_NOT_FOUND,
                  "not found at %s (%s); check the name, and HF_TOKEN if it is private", origin,
                  answer);
        return GIVE_UP;
    }
    error_set(error, BOUGH_IO, "%s answered with %s", origin, answer);
    /* A 403 from the file host means that a signed link has expired. A retry gets a new one from
     * the hub. */
    return seen->status >= 500 || seen->status == 408 || seen->status == 403 ? TRY_AGAIN : GIVE_UP;
}

/* ---- Requests ---- */

static CURLcode send_request(hub_client *client) {
    const hub_sink *sink = client->sink;
    char range[48], last[24] = "";
    if (sink->is_part) snprintf(last, sizeof last, "%" PRIu64, sink->start + sink->size - 1);
    snprintf(range, sizeof range, "%" PRIu64 "-%s", sink->start + sink->have, last);
    bool ranged = sink->is_part || (sink->size && sink->have);
    client->reply = (reply){.range_start = -1, .wait = -1};
    client->in_body = client->sink_failed = false;
    client->refusal_bytes = 0;
    client->last_heard = clock_seconds();
    buffer_truncate(&client->link, 0);
    CURL *curl = client->curl;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, is_at_hub(client) ? client->authorization : NULL);
    CURLcode result = curl_easy_setopt(curl, CURLOPT_URL, client->url.data);
    if (!result) result = curl_easy_setopt(curl, CURLOPT_RANGE, ranged ? range : NULL);
    if (!result) result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &client->reply.status);
    client->answered |= client->reply.status != 0;
    return result;
}

static outcome judge(hub_client *client, CURLcode result, bough_error *error) {
    hub_sink *sink = client->sink;
    long status = client->reply.status;
    if (client->sink_failed) return GIVE_UP;
    if (sink->size && sink->have == sink->size) return DONE;
    if (status == 416 || (status == 206 && !client->in_body && !range_fits(client))) {
        error_set(error, BOUGH_IO, "%s cannot resume the download", client->url_origin.data);
        return start_over(sink, error) ? TRY_AGAIN : GIVE_UP;
    }
    if (status >= 300) return explain_status(client, error);
    if (result != CURLE_OK) return explain_network(client, result, error);
    if (!sink->size) return DONE;
    error_set(error, BOUGH_IO, "%s sent only %" PRIu64 " of %" PRIu64 " bytes",
              client->url_origin.data, sink->have, sink->size);
    return TRY_AGAIN;
}

/* The hub answers an expired or revoked token with 401 even where it needs no token. */
static CURLcode send_with_or_without_token(hub_client *client) {
    CURLcode result = send_request(client);
    if (client->reply.status != 401 || !client->authorization || !is_at_hub(client)) return result;
    curl_slist_free_all(client->authorization);
    client->authorization = NULL;
    return send_request(client);
}

/* Redirects are followed here, because whether libcurl forwards the token to another host varies by
 * version. */
static outcome try_once(hub_client *client, const char *url, bough_error *error) {
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        set_text(&client->url, url);
        if (!buffer_check(&client->url, error)) return GIVE_UP;
        if (!origin_of(client->url.data, &client->url_origin,
                       "the hub points to an address that is not http(s)", error))
            return GIVE_UP;
        CURLcode result = send_with_or_without_token(client);
        char *next = NULL;
        curl_easy_getinfo(client->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next || client->reply.status / 100 != 3) return judge(client, result, error);
        url = next;
    }
    error_set(error, BOUGH_IO, "more than %d redirects", MAX_REDIRECTS);
    return GIVE_UP;
}

static void wait_for(const hub_sink *sink, double seconds) {
    for (double end = clock_seconds() + seconds; clock_seconds() < end; hub_pause(0.05))
        if (sink->tick) sink->tick(sink->context);
}

bool hub_get(hub_client *client, const char *url, hub_sink *sink, bough_error *error) {
    client->sink = sink;
    client->error = error;
    uint64_t furthest = sink->have;
    int failures = 0;
    double waited = 0;
    outcome result;
    while ((result = try_once(client, url, error)) == TRY_AGAIN) {
        if (sink->size && sink->have > furthest) {
            furthest = sink->have;
            failures = 0;
            waited = 0;
        }
        double asked = client->reply.wait;
        double wait = asked >= 0 ? asked : FIRST_WAIT_SECONDS * (1 << failures);
        int tries = client->answered ? MAX_TRIES : MAX_FIRST_TRIES;
        waited += wait;
        if (++failures >= tries || waited > MAX_WAIT_SECONDS) break;
        wait_for(sink, wait);
    }
    client->sink = NULL;
    return result == DONE;
}

/* The target of `<URL>; rel="next"` in a Link header, or NULL data. */
static slice find_next_link(const char *header) {
    for (const char *open, *close; (open = strchr(header, '<')) && (close = strchr(open, '>'));) {
        header = close + strcspn(close, "<");
        size_t length = (size_t)(header - close);
        if (memmem(close, length, "rel=\"next\"", 10) || memmem(close, length, "rel=next", 8))
            return (slice){open + 1, (size_t)(close - open - 1)};
    }
    return (slice){0};
}

bool hub_next_page(const hub_client *client, buffer *url, bough_error *error) {
    slice link = find_next_link(buffer_view(&client->link).data);
    buffer_truncate(url, 0);
    if (slice_starts_with(link, "/")) buffer_add_text(url, client->url_origin.data);
    buffer_add(url, link.data, link.length);
    return buffer_check(&client->link, error) && buffer_check(url, error);
}
