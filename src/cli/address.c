#include "cli/address.h"

#include "base/buffer.h"

#include <ctype.h>

bool address_read(const char *given, char out[ADDRESS_BYTES]) {
    slice url = slice_of(given);
    while (slice_ends_with(url, "/")) url.length--;
    if (slice_ends_with(url, "/v1")) url.length -= strlen("/v1");
    bool plain = url.length < ADDRESS_BYTES;
    for (size_t i = 0; i < url.length; i++)
        plain &= isalnum((uint8_t)url.data[i]) || strchr("-._~:/[]%", url.data[i]);
    if (!plain || !(slice_starts_with(url, "http://") || slice_starts_with(url, "https://")))
        return false;
    memcpy(out, url.data, url.length);
    out[url.length] = '\0';
    return true;
}
