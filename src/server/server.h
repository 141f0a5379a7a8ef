/* The API server: it listens at once, and answers 503 until it is given a model. */
#pragma once

#include "chat/template/prompt.h"
#include "server/http/listener.h"

/* The models that a server serves; all pointers are borrowed. With only an embedding model, the
 * first five are NULL. */
typedef struct {
    const char *name;
    const bough_model *model;
    bough_engine *engine;
    const chat_template *chat; /* NULL if the model cannot chat */
    const char *why_no_chat;   /* the reason, if `chat` is NULL */
    int64_t loaded_at;         /* Unix time */
    const char *embedder_name;
    bough_embedder *embedder; /* may be NULL */
} served_model;

/* The strings must outlive the server. */
typedef struct {
    const char *host;
    int port;                                /* 0: any free one */
    const char *allow_origins, *allow_hosts; /* comma-separated, or NULL */
    const char *api_key;                     /* NULL if none is needed */
    void (*log)(const char *line);           /* gets a line for each request, from any thread */
} server_options;

typedef struct api_server api_server;

api_server *server_start(const server_options *options, bough_error *error);
const listener *server_listener(const api_server *server);
/* `served` must outlive the server. */
void server_offer(api_server *server, const served_model *served);
/* Ends every open request, so that the engine can be stopped afterwards. */
void server_stop(api_server *server);
