/* What a kernel made of its boot parameters. */
#ifndef KERNDRIFT_BOOTLOG_H
#define KERNDRIFT_BOOTLOG_H

#include <jansson.h>

/* For each phrase of the array, the last line of the kernel's log that holds it, from there on. */
json_t *logged_lines(const json_t *phrases);

/* The boot parameters that the kernel did not know, and so handed to the first process. */
json_t *ignored_parameters(void);

#endif
