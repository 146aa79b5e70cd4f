/* Results and declarations as JSON. docs/reference/formats.md describes the fields. */
#ifndef KERNDRIFT_RESULT_H
#define KERNDRIFT_RESULT_H

#include <jansson.h>

#include "harness.h"

const char *unit_of(const struct clock_info *clock);
json_t *describe_benchmark(const struct benchmark *benchmark);
json_t *describe_clock(const struct clock_info *clock);
/* Sorts the measurement's samples. */
json_t *describe_result(const struct harness *harness, const struct task *task,
			struct measurement *finished);

#endif
