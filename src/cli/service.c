#include "cli/service.h"

#include "hub/settings.h"

#include <signal.h>
#include <time.h>

const char *service_default_key(void) { return HUB_SETTING("BOUGH_API_KEY"); }

bool service_listen(service *out, const server_options *options, bough_error *error) {
    signal(SIGPIPE, SIG_IGN); /* a closed socket or log pipe must not end the server */
    *out = (service){server_start(options, error)};
    return out->server != NULL;
}

bool service_load(service *self, const bough_model_options *wanted, const char *embed_model,
                  const bough_engine_options *limits, bough_error *error) {
    runner *running = &self->running;
    if (!runner_start_with(running, wanted, embed_model, limits, error)) return false;
    self->served = (served_model){running->found.model.name,
                                  running->model,
                                  running->engine,
                                  running->chat,
                                  running->why_no_chat.message,
                                  time(NULL),
                                  running->found_embedder.name,
                                  running->embedder};
    server_offer(self->server, &self->served);
    return true;
}

void service_stop(service *self) {
    server_stop(self->server);
    runner_stop(&self->running);
}
