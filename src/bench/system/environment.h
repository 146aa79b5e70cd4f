/* What a reader needs to know about the kernel and the machine to trust a result. */
#ifndef KERNDRIFT_ENVIRONMENT_H
#define KERNDRIFT_ENVIRONMENT_H

#include <jansson.h>

#include "../harness/harness.h"

/* What this system does not tell is an empty string. */
json_t *describe_environment(const struct harness *harness);

/* The name of the file system that holds `fd`. */
json_t *filesystem_of(int fd);

/* A JSON string of text from the system, which need not be valid UTF-8. */
json_t *json_text(const char *text);

#endif
