/* Reading messages from a terminal with libedit: line editing, history and multi-line paste.
 * It draws on standard error. The history lasts for one run and is never saved. */
#pragma once

#include "base/buffer.h"

typedef struct editor editor;

editor *editor_open(bough_error *error);
void editor_close(editor *input);
/* Reads the next message, without its last newline. The text lasts until the next call. A caught
 * interrupt gives an empty message. Returns false at the end of input. */
bool editor_read(editor *input, slice *message);
