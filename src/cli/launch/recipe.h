/* Describes how to start a program (its environment, its arguments and perhaps a settings file),
 * and runs or prints that. */
#pragma once

#include "base/folder.h"

/* Start from {0}. Running out of memory is reported by recipe_print and recipe_run. */
typedef struct {
    path_list variables; /* "NAME=VALUE" */
    path_list words;     /* the program, then its arguments */
    buffer file;
    const char *file_name; /* NULL if there is no file */
    size_t file_word;      /* the index of the word that the file's path replaces */
    bool failed;
} recipe;

void recipe_set(recipe *self, const char *format, ...) PRINTF_LIKE(2);
void recipe_add(recipe *self, const char *format, ...) PRINTF_LIKE(2);
/* Adds the option and then the path of a file that will hold self->file. */
void recipe_add_file(recipe *self, const char *option, const char *name);
void recipe_free(recipe *self);

/* Whether PATH has the program. */
bool recipe_can_find(const char *program);
/* Prints shell commands that do what recipe_run would. */
bool recipe_print(const recipe *self, bough_error *error);
/* Runs the program until it exits, and gives its exit status as a shell would. Meanwhile the
 * settings file is in a private temporary folder. */
bool recipe_run(const recipe *self, int *status, bough_error *error);
