#include "server/request/unknown_fields.h"

#include <pthread.h>

enum { MAX_FIELDS = 256, MAX_NAME_BYTES = 64 };

static struct {
    pthread_mutex_t lock;
    char names[MAX_FIELDS][MAX_NAME_BYTES + 1];
    int count;
} logged = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns how many names are now remembered, or 0 if this one was not added. */
static int remember(const char name[MAX_NAME_BYTES + 1]) {
    pthread_mutex_lock(&logged.lock);
    int at = 0, count = 0;
    while (at < logged.count && strcmp(logged.names[at], name) != 0) at++;
    if (at == logged.count && at < MAX_FIELDS) {
        memcpy(logged.names[at], name, sizeof logged.names[at]);
        count = ++logged.count;
    }
    pthread_mutex_unlock(&logged.lock);
    return count;
}

void unknown_field_log(http_exchange *exchange, const char *name) {
    char printable[MAX_NAME_BYTES + 1] = "";
    for (size_t i = 0; i < MAX_NAME_BYTES && name[i]; i++)
        printable[i] = (char)(name[i] >= ' ' && name[i] <= '~' && name[i] != '\'' ? name[i] : '?');
    int count = remember(printable);
    if (count) http_log(exchange, "ignores the field '%s', which it does not know", printable);
    if (count == MAX_FIELDS)
        http_log(exchange, "has sent the last of %d unknown fields that will be named", MAX_FIELDS);
}
