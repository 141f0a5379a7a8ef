/* What reading and answering OpenAI's Responses share. */
#pragma once

#include "server/chat_fields.h"

chat_reader responses_read;

/* A tool as the client knows it. To the model, a custom tool is a function of one string. */
typedef struct {
    slice space, name;
    bool custom;
} client_tool;

#define CUSTOM_ARGUMENT "input"

/* Looks the model's name for a tool up in the request's. One that is not there keeps that name. */
client_tool responses_find_tool(const json *tools, slice name);
