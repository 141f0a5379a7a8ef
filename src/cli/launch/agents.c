#include "cli/launch/agents.h"

#include "base/json.h"
#include "base/numbers.h"
#include "hub/settings.h"

#include <stdio.h>
#include <stdlib.h>

/* The URL and the model's name contain nothing that needs escaping in JSON or TOML. */

enum { PATIENCE_MS = 3600 * 1000 }; /* a CPU may need this long for an agent's first prompt */

enum { CLAUDE_LEAST_WINDOW = 100000 }; /* Claude Code complains of a smaller one */

static const char *key_of(const launch_target *server) { return server->key ? server->key : "any"; }

static const char *flag(bool value) { return value ? "true" : "false"; }

static const char *inputs_of(const launch_target *server) {
    return server->has_vision ? "[\"text\",\"image\"]" : "[\"text\"]";
}

/* The max tokens of a reply. Agents reserve this much of the context when they decide whether to
 * compact. */
static int reply_limit(const launch_target *server) {
    return MAX(1, MIN(server->context / 4, 32000));
}

/* The `env` section of the user's settings.json overrides environment variables, and only
 * --settings overrides that. */
static void repeat_variables_as_settings(recipe *out) {
    /* Auto mode needs the server to judge each command's safety, which only Anthropic's server
     * does. */
    buffer_add_text(&out->file, "{\"permissions\":{\"deny\":[\"WebSearch\"],"
                                "\"disableAutoMode\":\"disable\"},\"env\":{");
    for (size_t i = 0; i < out->variables.count; i++) {
        const char *variable = out->variables.items[i];
        int length = (int)strcspn(variable, "=");
        buffer_format(&out->file, "%s\n    \"%.*s\":", i ? "," : "", length, variable);
        json_write_string(&out->file, slice_of(variable + length + 1));
    }
    buffer_add_text(&out->file, "}}");
    recipe_add_file(out, "--settings", "settings.json");
}

static void configure_claude(recipe *out, const launch_target *server, word_list *own) {
    (void)own;
    static const char *const tiers[] = {"OPUS", "SONNET", "HAIKU", "FABLE"};
    static const char *const clouds[] = {"BEDROCK", "VERTEX", "FOUNDRY"};
    recipe_set(out, "ANTHROPIC_BASE_URL=%s", server->url);
    recipe_set(out, "ANTHROPIC_AUTH_TOKEN=%s", key_of(server));
    recipe_set(out, "ANTHROPIC_API_KEY=");
    recipe_set(out, "ANTHROPIC_MODEL=%s", server->model);
    for (size_t i = 0; i < COUNT_OF(tiers); i++)
        recipe_set(out, "ANTHROPIC_DEFAULT_%s_MODEL=%s", tiers[i], server->model);
    for (size_t i = 0; i < COUNT_OF(clouds); i++) recipe_set(out, "CLAUDE_CODE_USE_%s=", clouds[i]);
    recipe_set(out, "CLAUDE_CODE_MAX_CONTEXT_TOKENS=%d", server->context);
    if (server->context >= CLAUDE_LEAST_WINDOW)
        recipe_set(out, "CLAUDE_CODE_AUTO_COMPACT_WINDOW=%d", server->context);
    recipe_set(out, "CLAUDE_CODE_MAX_OUTPUT_TOKENS=%d", reply_limit(server));
    recipe_set(out, "CLAUDE_CODE_ATTRIBUTION_HEADER=0");
    recipe_set(out, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1");
    recipe_set(out, "CLAUDE_STREAM_IDLE_TIMEOUT_MS=%d", PATIENCE_MS);
    recipe_set(out, "API_TIMEOUT_MS=%d", PATIENCE_MS);
    repeat_variables_as_settings(out);
}

/* A --config after a subcommand makes Codex drop all those before it, and fall back to its default
 * provider. So the user's overrides are moved next to Bough's. */
static void take_codex_overrides(recipe *out, word_list *own) {
    int kept = 0;
    bool options = true;
    for (int i = 0; i < own->count; i++) {
        slice word = slice_of(own->items[i]);
        options &= !slice_is(word, "--");
        bool bare = slice_is(word, "-c") || slice_is(word, "--config");
        bool joined =
            !bare && (slice_starts_with(word, "-c") || slice_starts_with(word, "--config="));
        if (options && bare && i + 1 < own->count)
            recipe_add(out, "--config=%s", own->items[++i]);
        else if (options && joined)
            recipe_add(out, "%s", word.data);
        else
            own->items[kept++] = own->items[i];
    }
    own->count = kept;
}

static void configure_codex(recipe *out, const launch_target *server, word_list *own) {
    recipe_set(out, "BOUGH_API_KEY=%s", key_of(server));
    recipe_add(out, "--config=model=\"%s\"", server->model);
    recipe_add(out, "--config=model_provider=\"bough\"");
    /* Codex's local compaction leaves the tools out of the request, which misses the prefix
     * cache. */
    recipe_add(out,
               "--config=model_providers.bough={name=\"Bough\",base_url=\"%s/v1\","
               "env_key=\"BOUGH_API_KEY\",wire_api=\"responses\","
               "capabilities={remote_compaction=\"v2\"}}",
               server->url);
    recipe_add(out, "--config=model_context_window=%d", server->context);
    recipe_add(out, "--config=model_auto_compact_token_limit=%d", server->context * 9 / 10);
    recipe_add(out, "--config=web_search=\"disabled\"");
    take_codex_overrides(out, own);
}

/* Version 1 prints "1.18.2", and version 2 "opencode v2.0.10". */
static long opencode_version(void) {
    char line[128] = "";
    FILE *output = popen("opencode --version 2>/dev/null </dev/null", "r");
    if (!output) return 0;
    bool got = fgets(line, sizeof line, output);
    pclose(output);
    return got ? strtol(line + strcspn(line, "0123456789"), NULL, 10) : 0;
}

static void configure_opencode(recipe *out, const launch_target *server, word_list *own) {
    recipe_set(out, "BOUGH_API_KEY=%s", key_of(server));
    recipe_set(out,
               "OPENCODE_CONFIG_CONTENT={\"model\":\"bough/%s\",\"small_model\":\"bough/%s\","
               "\"provider\":{\"bough\":{\"name\":\"Bough\",\"npm\":\"@ai-sdk/openai-compatible\","
               "\"options\":{\"baseURL\":\"%s/v1\",\"apiKey\":\"{env:BOUGH_API_KEY}\"},"
               "\"models\":{\"%s\":{\"reasoning\":%s,\"attachment\":%s,"
               "\"modalities\":{\"input\":%s,\"output\":[\"text\"]},"
               "\"limit\":{\"context\":%d,\"output\":%d}}}}}}",
               server->model, server->model, server->url, server->model, flag(server->reasons),
               flag(server->has_vision), inputs_of(server), server->context, reply_limit(server));
    if (opencode_version() < 2) return;
    /* Without --standalone, version 2 uses a background service, which would not see the variables.
     * The flag must follow any subcommand. */
    if (own->count && strcmp(own->items[0], "run") == 0) {
        recipe_add(out, "run");
        *own = (word_list){own->items + 1, own->count - 1};
    }
    recipe_add(out, "--standalone");
}

/* A project's .env overrides the OPENAI_ variables, and LiteLLM prefers OPENAI_BASE_URL to aider's
 * own setting, so the URL and models are passed as options. */
static void configure_aider(recipe *out, const launch_target *server, word_list *own) {
    (void)own;
    recipe_set(out, "AIDER_OPENAI_API_KEY=%s", key_of(server));
    recipe_set(out, "LITELLM_LOCAL_MODEL_COST_MAP=True"); /* or LiteLLM would download one */
    recipe_add(out, "--openai-api-base=%s/v1", server->url);
    recipe_add(out, "--set-env=OPENAI_BASE_URL=%s/v1", server->url);
    recipe_add(out, "--model=openai/%s", server->model);
    recipe_add(out, "--weak-model=openai/%s", server->model);
    recipe_add(out, "--editor-model=openai/%s", server->model);
    recipe_add(out, "--timeout=%d", PATIENCE_MS / 1000);
    buffer_format(&out->file,
                  "{\"openai/%s\":{\"max_input_tokens\":%d,\"max_output_tokens\":%d,"
                  "\"input_cost_per_token\":0,\"output_cost_per_token\":0,"
                  "\"litellm_provider\":\"openai\",\"mode\":\"chat\",\"supports_vision\":%s}}",
                  server->model, server->context, server->context, flag(server->has_vision));
    recipe_add_file(out, "--model-metadata-file", "metadata.json");
}

/* Pi has no option for another models.json, but an extension can add a provider. The key is read by
 * a command, because Pi's versions differ in how `apiKey` names a variable. */
static void configure_pi(recipe *out, const launch_target *server, word_list *own) {
    (void)own;
    recipe_set(out, "BOUGH_API_KEY=%s", key_of(server));
    buffer_format(&out->file,
                  "export default (pi) => pi.registerProvider(\"bough\", {\n"
                  "    baseUrl: \"%s/v1\", api: \"openai-completions\",\n"
                  "    apiKey: \"!printenv BOUGH_API_KEY\",\n"
                  "    models: [{id: \"%s\", name: \"%s\", reasoning: %s, input: %s,\n"
                  "        contextWindow: %d, maxTokens: %d,\n"
                  "        cost: {input: 0, output: 0, cacheRead: 0, cacheWrite: 0}}]});",
                  server->url, server->model, server->model, flag(server->reasons),
                  inputs_of(server), server->context, reply_limit(server));
    recipe_add_file(out, "--extension", "bough.ts");
    const char *const choice[] = {"--provider", "bough", "--model", server->model};
    for (size_t i = 0; i < COUNT_OF(choice); i++) recipe_add(out, "%s", choice[i]);
}

static const coding_agent AGENTS[] = {
    {"claude", "npm install -g @anthropic-ai/claude-code", configure_claude},
    {"codex", "npm install -g @openai/codex", configure_codex},
    {"opencode", "npm install -g opencode-ai", configure_opencode},
    {"aider", "pipx install aider-chat", configure_aider},
    {"pi", "npm install -g @earendil-works/pi-coding-agent", configure_pi},
};

const coding_agent *agent_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(AGENTS); i++)
        if (strcmp(name, AGENTS[i].program) == 0) return &AGENTS[i];
    return NULL;
}

/* Exempts the server from any HTTP proxy. An agent would otherwise send its prompts, and the key,
 * to the proxy. */
static void bypass_proxy(recipe *out, const launch_target *server) {
    if (!HUB_SETTING("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy",
                     "ALL_PROXY"))
        return;
    const char *others = HUB_SETTING("no_proxy", "NO_PROXY");
    if (others && strcmp(others, "*") == 0) return;
    const char *host = strstr(server->url, "://") + strlen("://");
    bool bracketed = *host == '[';
    int length = (int)strcspn(host += bracketed, bracketed ? "]" : ":/");
    static const char *const names[] = {"no_proxy", "NO_PROXY"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        recipe_set(out, "%s=%.*s%s%s", names[i], length, host, others ? "," : "",
                   others ? others : "");
}

recipe agent_recipe(const coding_agent *agent, const launch_target *server, word_list own) {
    recipe out = {0};
    recipe_add(&out, "%s", agent->program);
    bypass_proxy(&out, server);
    agent->configure(&out, server, &own);
    for (int i = 0; i < own.count; i++) recipe_add(&out, "%s", own.items[i]);
    return out;
}
