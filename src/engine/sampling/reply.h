/* Turns a reply's pieces into final text: whole characters, up to the first stop string. */
#pragma once

#include "base/buffer.h"

typedef struct {
    const slice *stops; /* borrowed; non-empty and valid UTF-8 */
    size_t stop_count;
    bool drop_space; /* the next byte is dropped if it is a space */
    bool stopped;    /* a stop string matched; nothing more comes out */
    buffer bytes;    /* a character that is still incomplete */
    buffer held;     /* text in which a stop string may be starting */
    buffer hidden;   /* a byte for each of `held`: whether it spells a control token */
    buffer ready;    /* the last result */
} reply_text;

/* Takes all the memory that pieces of up to `longest_piece` bytes need. Close it after a failure
 * too. */
bool reply_open(reply_text *reply, const slice *stops, size_t stop_count, bool drop_space,
                size_t longest_piece, bough_error *error);
void reply_close(reply_text *reply);

/* Whether the stop string contains the whole piece. */
bool reply_stop_holds(slice stop, slice piece);

/* Each returns the text that became final; it ends with a NUL and lasts until the next call. */
slice reply_add(reply_text *reply, slice piece);
/* A control token's text is never output, but a stop string that contains it can match it. */
slice reply_add_control(reply_text *reply, slice piece);
slice reply_finish(reply_text *reply);
