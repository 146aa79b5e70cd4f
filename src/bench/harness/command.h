/* Running the program of a plan's command. */
#ifndef KERNDRIFT_COMMAND_H
#define KERNDRIFT_COMMAND_H

#include "child.h"

/* Its arguments or its variables, with room for a few more before the null that ends them. */
char **command_words(bool variables);
/* Run it once. With `timed`, the whole of that is a sample. */
void run_command(struct run *timed, char *const *variables);

#endif
