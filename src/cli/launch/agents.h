/* The settings that point each coding agent at a server, without changing the agent's own files. */
#pragma once

#include "cli/launch/recipe.h"
#include "cli/launch/target.h"

typedef struct {
    char **items;
    int count;
} word_list;

typedef struct {
    const char *program, *install;
    /* Adds the agent's settings. It may remove some of the user's arguments from `own`, to place
     * them itself. */
    void (*configure)(recipe *out, const launch_target *server, word_list *own);
} coding_agent;

#define AGENT_NAMES "claude, codex, opencode, aider or pi"

/* NULL if there is none of that name. */
const coding_agent *agent_find(const char *name);
/* The user's own arguments come last, so that they override Bough's. */
recipe agent_recipe(const coding_agent *agent, const launch_target *server, word_list own);
