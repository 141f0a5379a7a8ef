/* Downloads one file into the cache, resuming a partial download and verifying its checksum. */
#include "hub/remote.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

static const double REPORT_SECONDS = 0.1;

/* A blob that is being downloaded. `digest` covers exactly the bytes that the partial file
 * holds. */
typedef struct {
    const hub_source *source;
    const hub_file *entry;
    char partial[PATH_BYTES];
    int descriptor;
    EVP_MD_CTX *digest;
    hub_sink sink;
    double reported_at;
} download;

/* Reports progress below 100%. Completion is reported only once the file is verified. */
static void report(download *job, uint64_t done) {
    const hub_source *source = job->source;
    double now = clock_seconds();
    if (!source->progress || done >= job->entry->size || now < job->reported_at + REPORT_SECONDS)
        return;
    job->reported_at = now;
    source->progress(source->context, job->entry->path, done, job->entry->size);
}

static void on_tick(void *context) {
    download *job = context;
    report(job, job->sink.have);
}

static bool checksum_failed(bough_error *error) {
    return FAIL(error, BOUGH_IO, "OpenSSL cannot compute the checksum");
}

static bool add_to_digest(download *job, const void *bytes, size_t length, bough_error *error) {
    return EVP_DigestUpdate(job->digest, bytes, length) == 1 || checksum_failed(error);
}

/* LFS hashes the contents alone. Git puts "blob SIZE" and a NUL before them. */
static bool start_digest(download *job, bough_error *error) {
    bool lfs = *job->entry->sha256;
    if (EVP_DigestInit_ex(job->digest, lfs ? EVP_sha256() : EVP_sha1(), NULL) != 1)
        return checksum_failed(error);
    char header[32];
    int length = snprintf(header, sizeof header, "blob %" PRIu64, job->entry->size);
    return lfs || add_to_digest(job, header, (size_t)length + 1, error);
}

static bool digest_matches(download *job) {
    uint8_t sum[EVP_MAX_MD_SIZE];
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    unsigned length;
    if (EVP_DigestFinal_ex(job->digest, sum, &length) != 1) return false;
    for (size_t i = 0; i < length; i++) snprintf(text + 2 * i, 3, "%02x", sum[i]);
    return strcmp(text, hub_blob_name(job->entry)) == 0;
}

static bool write_failed(const download *job, bough_error *error) {
    if (errno != ENOSPC && errno != EDQUOT)
        return FAIL_SYSTEM(error, "cannot write %s", job->partial);
    return FAIL(error, BOUGH_IO,
                "the disk that holds %s is full; free some space, then pull again to resume",
                job->source->repo->cache);
}

static bool on_write(void *context, slice bytes, bough_error *error) {
    download *job = context;
    if (bytes.length > job->entry->size - job->sink.have)
        return FAIL(error, BOUGH_INVALID, "the hub sent more than the %" PRIu64 " bytes it listed",
                    job->entry->size);
    if (!descriptor_write(job->descriptor, bytes.data, bytes.length))
        return write_failed(job, error);
    return add_to_digest(job, bytes.data, bytes.length, error);
}

static bool on_rewind(void *context, bough_error *error) {
    download *job = context;
    job->sink.have = 0;
    return ftruncate(job->descriptor, 0) == 0 ? start_digest(job, error) : write_failed(job, error);
}

/* Hashes the partial file that an earlier run left, or discards it if it is longer than the whole
 * file. */
static bool resume(download *job, bough_error *error) {
    if (!start_digest(job, error)) return false;
    report(job, hub_partial_bytes(job->source->repo, job->entry));
    char chunk[65536];
    for (ssize_t got; (got = read(job->descriptor, chunk, sizeof chunk)) != 0;) {
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return FAIL_SYSTEM(error, "cannot read %s", job->partial);
        if (!add_to_digest(job, chunk, (size_t)got, error)) return false;
        job->sink.have += (uint64_t)got;
    }
    return job->sink.have <= job->entry->size || on_rewind(job, error);
}

bool hub_file_url(const hub_source *source, const hub_file *entry, buffer *url,
                  bough_error *error) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
    buffer_format(url, "%s/%s/resolve/%s/", hub_client_endpoint(source->client), source->repo->id,
                  source->listing->commit);
    for (const char *c = entry->path; *c; c++)
        buffer_format(url, strchr(plain, *c) ? "%c" : "%%%02X", (uint8_t)*c);
    return buffer_check(url, error);
}

/* Completes the partial file. One that fails its checksum is fetched once more, from the start. */
static bool fill(download *job, const char *url, bough_error *error) {
    for (int tries = 0; tries < 2; tries++) {
        if (job->sink.have < job->entry->size &&
            !hub_get(job->source->client, url, &job->sink, error))
            return false;
        if (digest_matches(job)) return true;
        if (!on_rewind(job, error)) return false;
    }
    return FAIL(error, BOUGH_INVALID,
                "the download failed its checksum twice and was discarded; a proxy or mirror may "
                "be altering it");
}

static bool fetch_blob(download *job, bough_error *error) {
    const hub_repo *repo = job->source->repo;
    char blob[PATH_BYTES];
    if (!hub_blob_path(blob, repo, job->entry, "", error) ||
        !hub_blob_path(job->partial, repo, job->entry, HUB_PARTIAL_SUFFIX, error))
        return false;
    job->descriptor =
        open(job->partial, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (job->descriptor < 0) return write_failed(job, error);
    job->sink = (hub_sink){job, on_write, on_rewind, on_tick, .size = job->entry->size};
    job->digest = EVP_MD_CTX_new();
    buffer url = {0};
    bool ok = (job->digest || FAIL_MEMORY(error)) &&
              hub_file_url(job->source, job->entry, &url, error) && resume(job, error) &&
              fill(job, url.data, error) &&
              ((fsync(job->descriptor) == 0 && rename(job->partial, blob) == 0) ||
               write_failed(job, error));
    if (!ok && lseek(job->descriptor, 0, SEEK_END) == 0) unlink(job->partial);
    buffer_free(&url);
    EVP_MD_CTX_free(job->digest);
    close(job->descriptor);
    return ok;
}

/* Waits for the blob's lock, and meanwhile reports the progress of the process that holds it. */
static int wait_for_lock(download *job, bough_error *error) {
    const hub_repo *repo = job->source->repo;
    for (;; hub_pause(REPORT_SECONDS)) {
        int lock = hub_lock_blob(repo, slice_of(hub_blob_name(job->entry)), error);
        if (lock >= 0 || error->status != BOUGH_BUSY) return lock;
        report(job, hub_partial_bytes(repo, job->entry));
    }
}

bool hub_fetch_file(const hub_source *source, const hub_file *entry, bough_error *error) {
    const hub_repo *repo = source->repo;
    if (hub_has_file(repo, source->listing, entry)) return true;
    download job = {source, entry};
    int lock = wait_for_lock(&job, error);
    if (lock < 0) return FAIL_IN(error, "%s", entry->path);
    bool missing = !hub_has_blob(repo, entry) && !hub_has_file(repo, source->listing, entry);
    bool ok = (!missing || fetch_blob(&job, error)) &&
              hub_snapshot_link(repo, source->listing, entry, error);
    close(lock);
    if (ok && source->progress && (missing || job.reported_at > 0))
        source->progress(source->context, entry->path, entry->size, entry->size);
    return ok || FAIL_IN(error, "%s", entry->path);
}
