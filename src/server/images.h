/* Images as requests bring them: data URLs and base64. Nothing is ever fetched or opened. */
#pragma once

#include "chat/transcript.h"

/* Each adds one file to the list. The first takes a URL, or an object that has one as "url", and
 * passes bare base64 too; the second takes the "source" of Anthropic's image block. */
bool image_read_url(const json *url, image_list *out, bough_error *error);
bool image_read_source(const json *source, image_list *out, bough_error *error);
/* Those of all the parts in Chat Completions' messages, whose shape is checked later. */
bool image_read_messages(const json *messages, image_list *out, bough_error *error);
/* Fails, for an image that is named and not sent. */
bool image_refuse_reference(bough_error *error);
