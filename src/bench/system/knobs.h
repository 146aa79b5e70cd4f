/*
 * Run-time knobs. One whose name is a path is a file in /sys or /proc/sys, and is put back however
 * this process ends. The others reach only this process and its children.
 */
#ifndef KERNDRIFT_KNOBS_H
#define KERNDRIFT_KNOBS_H

#include <jansson.h>
#include <sys/types.h>

/* Set the knobs of {name: value}. Returns what each was, what it became, and any refusal. */
json_t *knobs_apply(json_t *wanted);

/* The child process that waits to put them back, or zero. */
pid_t knobs_guardian(void);

#endif
