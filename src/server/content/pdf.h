/* Extracts a PDF's text, through an LRU cache. A conversation resends its files with every turn, so
 * results are cached, failures too. Each scope has its own entries; otherwise response times would
 * reveal which files another caller had sent. */
#pragma once

#include "server/content/pdftotext.h"
#include "server/routes.h"

bool is_pdf(slice contents);
/* As pdftotext_run, but from the cache if this scope has recently sent the same file. */
bool pdf_read(const api_call *call, slice contents, pdf_outcome *outcome, buffer *text,
              bough_error *error);
