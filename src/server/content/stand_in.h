/* Placeholder text for content that a model cannot take. A client resends its history with every
 * turn, so refusing one item of it would end the conversation for good. */
#pragma once

#include "chat/transcript.h"

/* Adds the line "[WHAT was left out: WHY.]". */
void stand_in_left_out(transcript *out, const char *what, const char *why);
/* Adds the line "[TYPE {MEMBERS}]" for an item or a block of any type. */
void stand_in_item(transcript *out, const json *item);
/* Appends an item's members as a JSON object, without its type, ids, ciphertexts and encoded
 * files. */
void stand_in_write_members(buffer *out, const json *item);
/* Starts a user's message with the summary that a compaction made of earlier messages. */
void stand_in_summary(transcript *out, slice summary);
