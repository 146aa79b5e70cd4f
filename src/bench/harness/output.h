/* Keeps the end of what a command prints, for the run's folder and for its figures. */
#ifndef KERNDRIFT_OUTPUT_H
#define KERNDRIFT_OUTPUT_H

#include <jansson.h>

/* In the harness: a file to pass on as OUTPUT_FD, and afterwards a string for each kept run. */
int output_open(void);
json_t *output_close(int fd);

/* In the child: returns a descriptor for one run's standard output. */
int output_begin(void);
/* Once that run has ended. `errors` is what it wrote to standard error. */
void output_end(int fd, const char *errors);

#endif
