/* Serves the chat page from the files of web/, which the build embeds. */
#pragma once

#include "base/embedded.h"
#include "server/http/http.h"

/* index.html for "/", a file for "/page/NAME", or else NULL. */
const embedded_file *page_find(const char *path);
void page_respond(http_exchange *exchange, const embedded_file *found);
