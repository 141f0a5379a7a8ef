#include "server/content/pdf.h"

#include "base/fifo_semaphore.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "server/request/scope.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

/* Each entry counts for at least LEAST_CHARGE, which keeps the list short enough to search. */
enum { CACHE_BYTES = 64 << 20, LEAST_CHARGE = 16 << 10, HEADER_REACH = 1024 };

typedef struct {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
} cache_key;

typedef struct {
    list_link link;
    cache_key key;
    pdf_outcome outcome;
    size_t length;
    char text[];
} cache_entry;

/* The process has one cache, since a result depends on nothing but the file. */
static struct {
    pthread_mutex_t lock;
    list_link entries; /* the least recently used comes first */
    size_t bytes;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .entries = {&cache.entries, &cache.entries}};

/* One pdftotext runs at a time, which bounds the memory and the cores that PDFs take. */
static fifo_semaphore extraction = {
    .width = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

bool is_pdf(slice contents) {
    return contents.length && memmem(contents.data, MIN(contents.length, HEADER_REACH), "%PDF-", 5);
}

static bool hash(slice bytes, cache_key *out, bough_error *error) {
    return EVP_Digest(bytes.data, bytes.length, out->bytes, NULL, EVP_sha256(), NULL) ||
           FAIL_MEMORY(error);
}

static bool make_key(const api_call *call, slice contents, cache_key *out, bough_error *error) {
    cache_key both[2];
    buffer scope = {0};
    bool ok = scope_read(call, &scope, error) && hash(buffer_view(&scope), &both[0], error) &&
              hash(contents, &both[1], error) &&
              hash((slice){(const char *)both, sizeof both}, out, error);
    buffer_free(&scope);
    return ok;
}

static bool recall(const cache_key *key, pdf_outcome *outcome, buffer *text) {
    bool found = false;
    pthread_mutex_lock(&cache.lock);
    for (list_link *at = cache.entries.previous; !found && at != &cache.entries;
         at = at->previous) {
        const cache_entry *entry = LIST_ITEM(at, cache_entry, link);
        found = memcmp(&entry->key, key, sizeof *key) == 0;
        if (!found) continue;
        *outcome = entry->outcome;
        buffer_add(text, entry->text, entry->length);
        list_move_before(at, &cache.entries);
    }
    pthread_mutex_unlock(&cache.lock);
    return found;
}

static size_t charge_of(const cache_entry *entry) { return MAX(entry->length, LEAST_CHARGE); }

static bool remember(const cache_key *key, pdf_outcome outcome, slice text, bough_error *error) {
    cache_entry *entry = memory_array(1, sizeof *entry + text.length, error);
    if (!entry) return false;
    *entry = (cache_entry){.key = *key, .outcome = outcome, .length = text.length};
    memcpy(entry->text, text.data, text.length);
    pthread_mutex_lock(&cache.lock);
    list_move_before(&entry->link, &cache.entries);
    cache.bytes += charge_of(entry);
    for (list_link *at = cache.entries.next; cache.bytes > CACHE_BYTES;) {
        cache_entry *oldest = LIST_ITEM(at, cache_entry, link);
        at = at->next;
        cache.bytes -= charge_of(oldest);
        list_unlink(&oldest->link);
        free(oldest);
    }
    pthread_mutex_unlock(&cache.lock);
    return true;
}

bool pdf_read(const api_call *call, slice contents, pdf_outcome *outcome, buffer *text,
              bough_error *error) {
    cache_key key;
    if (!make_key(call, contents, &key, error)) return false;
    if (recall(&key, outcome, text)) return buffer_check(text, error);
    fifo_semaphore_acquire(&extraction);
    /* A request ahead of this one may have sent the same file, so look again. PDF_NO_POPPLER is not
     * cached, since Poppler may be installed later. */
    bool ok = recall(&key, outcome, text) ||
              (pdftotext_run(call->exchange, contents, outcome, text, error) &&
               (*outcome == PDF_NO_POPPLER || remember(&key, *outcome, buffer_view(text), error)));
    fifo_semaphore_release(&extraction);
    return ok && buffer_check(text, error);
}
