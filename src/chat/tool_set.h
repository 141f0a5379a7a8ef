/* The tools of a conversation that adds and removes them as it goes, as tool search does.
 *
 * A template lists tools at the start of the prompt, so a change to that list invalidates the whole
 * cached prefix. The list therefore never changes. A tool that is added later is described in the
 * message that adds it, and can be called like the listed ones. */
#pragma once

#include "base/json.h"

/* The kind of tool as the client sees it. The model sees each as a function. */
typedef enum { TOOL_FUNCTION, TOOL_CUSTOM, TOOL_SEARCH } tool_kind;

/* All borrowed. The model knows the tool as NAME, or as NAMESPACE.NAME. */
typedef struct {
    tool_kind kind;
    slice space, name, description;
    const json *parameters; /* may be NULL */
    bool strict;
} tool_definition;

/* Where the model reads a tool's definition. */
typedef enum { TOOL_DEFERRED /* nowhere yet */, TOOL_LISTED, TOOL_DESCRIBED } tool_place;

typedef struct {
    tool_kind kind;
    buffer name;         /* as the model knows it */
    size_t space_length; /* of the namespace that the name starts with */
    buffer function;     /* a JSON object, as in Chat Completions */
    tool_place place;
    bool withdrawn;
} offered_tool;

/* The two halves of the name, as the client knows them. */
static inline slice tool_namespace(const offered_tool *tool) {
    return (slice){tool->name.data, tool->space_length};
}
static inline slice tool_own_name(const offered_tool *tool) {
    size_t start = tool->space_length ? tool->space_length + strlen(".") : 0;
    return (slice){buffer_view(&tool->name).data + start, tool->name.length - start};
}

/* Start from {0}. */
typedef struct {
    offered_tool *items;
    size_t count, capacity;
} tool_set;

/* Adds one of the request's own tools, listed or deferred. */
bool tool_set_declare(tool_set *set, const tool_definition *tool, tool_place place,
                      bough_error *error);
bool tool_set_lists_any(const tool_set *set);
/* Ends the declarations. Deferred tools are listed after all if `list_deferred` is set, or if no
 * other tool is listed, because a template explains how to call tools only when it has some. */
void tool_set_settle(tool_set *set, bool list_deferred);

/* NULL if no tool has that name. */
offered_tool *tool_set_find(const tool_set *set, slice name);

/* The changes that a history can make to the tools. Each appends a line that tells the model of the
 * change. */
bool tool_set_define(tool_set *set, const tool_definition *tool, buffer *line, bough_error *error);
void tool_set_offer(tool_set *set, slice name, buffer *line);
void tool_set_withdraw(tool_set *set, slice name, buffer *line);
void tool_set_change_namespace(tool_set *set, slice space, bool available, buffer *line);
void tool_set_withdraw_all(tool_set *set, buffer *line);

/* Writes the JSON array of the tools that can be called, the listed ones first. Returns the number
 * that are not listed. */
size_t tool_set_write(const tool_set *set, buffer *out);
/* Frees the definitions, for a set that is kept only to look names up. */
void tool_set_keep_names(tool_set *set);
void tool_set_free(tool_set *set);

/* Appends the name by which the model knows a tool, or a call's tool. */
void tool_write_name(buffer *out, slice space, slice name);
