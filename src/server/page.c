#include "server/page.h"

extern const embedded_file PAGE_FILES[];

/* Trusted types make the browser itself refuse to parse any string as HTML. */
static const char POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const embedded_file *page_find(const char *path) {
    if (strcmp(path, "/") == 0)
        path = "/page/index.html";
    else if (strcmp(path, "/page/index.html") == 0)
        return NULL; /* its relative links only work from "/" */
    if (!slice_starts_with(slice_of(path), "/page/")) return NULL;
    for (const embedded_file *one = PAGE_FILES; one->name; one++)
        if (strcmp(path + strlen("/page/"), one->name) == 0) return one;
    return NULL;
}

static const char *type_of(slice name) {
    if (slice_ends_with(name, ".js")) return "text/javascript; charset=utf-8";
    if (slice_ends_with(name, ".css")) return "text/css; charset=utf-8";
    return slice_ends_with(name, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

void page_respond(http_exchange *exchange, const embedded_file *found) {
    buffer body = {0};
    buffer_add(&body, found->contents.data, found->contents.length);
    http_add_header(exchange, "Content-Security-Policy", slice_of(POLICY));
    http_add_header(exchange, "Cache-Control", slice_of("no-cache"));
    http_skip_log(exchange);
    http_respond_as(exchange, 200, type_of(slice_of(found->name)), &body);
}
