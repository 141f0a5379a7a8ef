/* A PDF's text. A conversation sends its files again with every turn, so outcomes are remembered,
 * failures too. Each caller has entries of its own, or the time of a reply would tell which files
 * another had sent. */
#pragma once

#include "server/content/pdftotext.h"
#include "server/routes.h"

bool is_pdf(slice contents);
/* As pdftotext_run, but from memory if this caller has lately sent the same file. */
bool pdf_read(const api_call *call, slice contents, pdf_outcome *outcome, buffer *text,
              bough_error *error);
