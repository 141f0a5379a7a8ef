#include "server/http/access.h"

#include "base/numbers.h"
#include "server/http/listener.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <strings.h>

enum { MAX_KEY_BYTES = 1024 };

static bool same_name(slice a, slice b) {
    return a.length == b.length && strncasecmp(a.data, b.data, a.length) == 0;
}

/* Takes the next entry off a list, without the spaces around it or a final slash. */
static bool next_entry(const char **list, slice *entry) {
    if (!*list) return false;
    *list += strspn(*list, ", ");
    *entry = (slice){*list, strcspn(*list, ", ")};
    *list += entry->length;
    if (entry->length > 1 && slice_ends_with(*entry, "/")) entry->length--;
    return entry->length > 0;
}

/* "[::1]:8000" gives "::1", and "localhost:8000" gives "localhost". */
static slice host_name(slice host) {
    bool bracketed = slice_starts_with(host, "[");
    if (bracketed) host = (slice){host.data + 1, host.length - 1};
    const char *end = memchr(host.data, bracketed ? ']' : ':', host.length);
    return (slice){host.data, end ? (size_t)(end - host.data) : host.length};
}

/* Whether the Host header is safe from DNS rebinding: an allowed name, localhost, the name that the
 * server listens on, or an IP address. */
static bool is_our_host(const access_rules *rules, const char *host) {
    slice name = host_name(slice_of(host)), entry;
    for (const char *list = rules->hosts; next_entry(&list, &entry);)
        if (slice_is(entry, "*") || same_name(host_name(entry), name)) return true;
    if (same_name(name, slice_of("localhost")) || same_name(name, slice_of(rules->own_host)))
        return true;
    char address[64];
    bool loopback;
    snprintf(address, sizeof address, "%.*s", (int)name.length, name.data);
    return listener_read_address(address, &loopback) && (loopback || !rules->loopback);
}

static bool is_our_origin(const access_rules *rules, const char *origin, const char *host) {
    return host && is_our_host(rules, host) && slice_starts_with(slice_of(origin), "http://") &&
           strcasecmp(origin + strlen("http://"), host) == 0;
}

static void add_cors_headers(http_exchange *exchange, slice origin) {
    http_add_header(exchange, "Access-Control-Allow-Origin", origin);
    http_add_header(exchange, "Vary", slice_of("Origin"));
    if (strcmp(http_method(exchange), "OPTIONS") != 0) {
        http_add_header(exchange, "Access-Control-Expose-Headers", slice_of("Retry-After"));
        return;
    }
    http_add_header(exchange, "Access-Control-Allow-Methods", slice_of("GET, POST"));
    /* The wildcard does not cover Authorization. */
    http_add_header(exchange, "Access-Control-Allow-Headers", slice_of("Authorization, *"));
    http_add_header(exchange, "Access-Control-Max-Age", slice_of("600"));
}

bool access_admit(const access_rules *rules, http_exchange *exchange, bough_error *error) {
    const char *host = http_header(exchange, "Host"), *origin = http_header(exchange, "Origin");
    if (rules->loopback && host && !is_our_host(rules, host))
        return FAIL(error, BOUGH_INVALID,
                    "the Host header names another server; --allow-host would allow it");
    if (!origin || is_our_origin(rules, origin, host)) return true;
    slice entry;
    for (const char *list = rules->origins; next_entry(&list, &entry);) {
        bool any = slice_is(entry, "*");
        if (!any && !same_name(entry, slice_of(origin))) continue;
        /* Browsers expect their own spelling of the origin, which may differ from the entry in
         * case. */
        add_cors_headers(exchange, any ? entry : slice_of(origin));
        return true;
    }
    return FAIL(error, BOUGH_INVALID,
                "the request comes from a web page of another origin; --allow-origin would allow "
                "it");
}

/* Takes the next key off a list. Unlike other entries, a key may end with a slash. */
static bool next_key(const char **list, slice *key) {
    if (!*list) return false;
    *key = (slice){*list, strcspn(*list, ",")};
    *list = (*list)[key->length] ? *list + key->length + 1 : NULL;
    return true;
}

/* Compares in constant time, so that timing does not reveal a key's bytes. */
static bool is_key(slice key, const char *given) {
    return given && strlen(given) == key.length && CRYPTO_memcmp(given, key.data, key.length) == 0;
}

static const char *bearer_token(const char *authorization) {
    size_t scheme = strlen("Bearer ");
    if (!authorization || strncasecmp(authorization, "Bearer ", scheme) != 0) return NULL;
    return authorization + scheme + strspn(authorization + scheme, " ");
}

slice access_key(const access_rules *rules, const http_exchange *exchange) {
    const char *given[] = {bearer_token(http_header(exchange, "Authorization")),
                           http_header(exchange, "x-api-key")};
    slice key;
    for (size_t i = 0; i < COUNT_OF(given); i++)
        for (const char *list = rules->keys; next_key(&list, &key);)
            if (is_key(key, given[i])) return key;
    return slice_of("");
}

bool access_authenticate(const access_rules *rules, http_exchange *exchange, bough_error *error) {
    if (!rules->keys || access_key(rules, exchange).length) return true;
    http_add_header(exchange, "WWW-Authenticate", slice_of("Bearer"));
    if (bearer_token(http_header(exchange, "Authorization")) || http_header(exchange, "x-api-key"))
        return FAIL(error, BOUGH_INVALID, "the API key is wrong");
    return FAIL(error, BOUGH_INVALID,
                "this server needs an API key, as 'Authorization: Bearer KEY' or 'x-api-key: KEY'");
}

static bool check_key(slice key, bough_error *error) {
    size_t length = 0;
    while (length < key.length && key.data[length] > ' ' && key.data[length] < 0x7F) length++;
    return (length && length <= MAX_KEY_BYTES && length == key.length) ||
           FAIL(error, BOUGH_INVALID,
                "an API key must be 1 to %d printable ASCII characters, with no spaces",
                MAX_KEY_BYTES);
}

bool access_check_key(const char *key, bough_error *error) {
    return check_key(slice_of(key), error);
}

static bool is_origin(slice entry) {
    const char *slash = memchr(entry.data, '/', entry.length);
    if (!slash || slash == entry.data) return slice_is(entry, "*") || slice_is(entry, "null");
    slice rest = {slash - 1, entry.length - (size_t)(slash - 1 - entry.data)};
    return slice_starts_with(rest, "://") && !memchr(rest.data + 3, '/', rest.length - 3) &&
           !memchr(entry.data, '*', entry.length);
}

bool access_check_rules(const access_rules *rules, bough_error *error) {
    slice entry;
    for (const char *list = rules->origins; next_entry(&list, &entry);)
        if (!is_origin(entry))
            return FAIL(error, BOUGH_INVALID,
                        "--allow-origin takes origins such as http://localhost:3000, not '%.*s'",
                        (int)entry.length, entry.data);
    for (const char *list = rules->hosts; next_entry(&list, &entry);)
        if (!slice_is(entry, "*") && strcspn(entry.data, "/*") < entry.length)
            return FAIL(error, BOUGH_INVALID,
                        "--allow-host takes names such as host.docker.internal, not '%.*s'",
                        (int)entry.length, entry.data);
    for (const char *list = rules->keys; next_key(&list, &entry);)
        if (!check_key(entry, error)) return false;
    return true;
}
