/* Runs Poppler's pdftotext, if PATH has it. A PDF is untrusted, so it is parsed in a process of its
 * own, within these limits, and never written to the disk. */
#pragma once

#include "server/http/http.h"

#define PDF_CPU_SECONDS "10"
#define PDF_MEMORY_KIB "1048576"
enum { PDF_WALL_SECONDS = 20, PDF_MAX_TEXT = 4 << 20 };

typedef enum {
    PDF_READ,
    PDF_NO_POPPLER,
    PDF_NO_TEXT,
    PDF_UNREADABLE,
    PDF_TOO_MUCH_TEXT,
    PDF_TOO_COSTLY,
} pdf_outcome;

/* `text` must be empty, and gets the PDF's text if the outcome is PDF_READ. The call fails only on
 * a system error, or if the client disconnects or the server stops. */
bool pdftotext_run(const http_exchange *exchange, slice contents, pdf_outcome *outcome,
                   buffer *text, bough_error *error);
