/* The knobs that a process sets for itself and its children. Each is "on" or "off". */
#ifndef KERNDRIFT_PROCESS_KNOBS_H
#define KERNDRIFT_PROCESS_KNOBS_H

/* Returns "" if this kernel has no such knob. */
const char *process_knob_read(const char *name);

/* Returns 0 or an errno. */
int process_knob_set(const char *name, const char *value);

#endif
