/* Recording a trace of a job. Without one, none of this does anything. */
#ifndef KERNDRIFT_TRACING_H
#define KERNDRIFT_TRACING_H

#include "harness.h"

/* It changes the harness to the trace's clock. */
void tracing_begin(struct harness *harness);
/* Tell a benchmark's process, and any command that it runs, where the trace is. */
void tracing_admit(struct measurement *shared);
void tracing_end(void);

/* In that process, in place of its usual course, up to the last sample. */
void run_traced(const struct benchmark *benchmark, struct run *run);

#endif
