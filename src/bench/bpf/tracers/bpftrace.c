/* The tracing experiments in bpftrace. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracer.h"

#define FILES "bpftrace:usr/bin/bpftrace"
#define ENTRY "kprobe:vfs_read "
#define RETURN "kretprobe:vfs_read "
#define OWN_FUNCTION "$1:read"

static struct process start_bpftrace(const struct experiment *experiment)
{
	char script[512], own[32];
	struct process process;

	/* It runs BEGIN first, but prints nothing until every probe is attached. */
	snprintf(script, sizeof(script), "BEGIN { printf(\"tracing\\n\"); } %s",
		 experiment->script);
	snprintf(own, sizeof(own), "/proc/%d/exe", getpid());
	/* Naming the addresses in a stack is slow, and comes after all that is measured. */
	setenv("BPFTRACE_STACK_MODE", "raw", 1);
	process = start_beside("bpftrace",
			       (char *[]){ "bpftrace", "-q", "-e", script,
					   experiment->hook == USER_FUNCTION ? own : NULL, NULL });
	process.error_mark = "ERROR: ";
	return process;
}

/* "@: 7", "@[key]: 7", "]: 7" after a stack, or a histogram's "[2, 4)  7 |@@@|". */
static long events_in_bpftrace(const char *line)
{
	const char *before = strchr(line, '|') ? strpbrk(line, "])") : strrchr(line, ':');

	if (!before || !strchr("@[]", line[0]) || !strncmp(line, "@began", strlen("@began")))
		return 0;
	return strtol(before + 1, NULL, 10);
}

static const struct tracer bpftrace = { start_bpftrace, events_in_bpftrace };

#define EXPERIMENT(suffix, ...) \
	TRACER_BENCHMARK(bpftrace, FILES, suffix, "bpftrace-control", __VA_ARGS__)

TRACER_BENCHMARK(bpftrace, FILES, "control", NULL, "copy a byte with no probe on the way", NO_HOOK,
		 0, SILENT, "");
EXPERIMENT("kprobe", "an empty probe on vfs_read", KERNEL_FUNCTION, 1, SILENT, ENTRY "{ 1; }");
EXPERIMENT("kretprobe", "an empty probe on the return of vfs_read", KERNEL_FUNCTION, 1, SILENT,
	   RETURN "{ 1; }");
EXPERIMENT("tracepoint-entry", "an empty probe on entering read", SYSTEM_CALL, 1, SILENT,
	   "tracepoint:syscalls:sys_enter_read { 1; }");
EXPERIMENT("tracepoint-exit", "an empty probe on leaving read", SYSTEM_CALL, 1, SILENT,
	   "tracepoint:syscalls:sys_exit_read { 1; }");
EXPERIMENT("uprobe", "an empty probe on libc's read", USER_FUNCTION, 1, SILENT,
	   "uprobe:" OWN_FUNCTION " { 1; }");
EXPERIMENT("uretprobe", "an empty probe on the return of libc's read", USER_FUNCTION, 1, SILENT,
	   "uretprobe:" OWN_FUNCTION " { 1; }");
EXPERIMENT("filter", "test an argument", KERNEL_FUNCTION, 1, SILENT, ENTRY "/arg2 > 0/ { 1; }");
EXPERIMENT("map", "count", KERNEL_FUNCTION, 1, TOTALS, ENTRY "{ @ = count(); }");
EXPERIMENT("single-key", "count by process", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[pid] = count(); }");
EXPERIMENT("string-key", "count by command name", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[comm] = count(); }");
EXPERIMENT("two-keys", "count by process and name", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[pid, comm] = count(); }");
EXPERIMENT("kernel-stack", "count by kernel stack", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[kstack] = count(); }");
EXPERIMENT("user-stack", "count by user stack", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[ustack] = count(); }");
EXPERIMENT("histogram", "a histogram of sizes", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @ = hist(arg2); }");
EXPERIMENT("timing", "a histogram of durations", KERNEL_FUNCTION, 2, TOTALS,
	   ENTRY "{ @began[tid] = nsecs; } " RETURN
		 "/@began[tid]/ { @ = hist(nsecs - @began[tid]); delete(@began[tid]); }");
EXPERIMENT("multiple", "a histogram by both stacks", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[kstack, ustack] = hist(arg2); }");
EXPERIMENT("per-event", "print a line for each event", KERNEL_FUNCTION, 1, EVERY_EVENT,
	   ENTRY "{ printf(\"%d bytes\\n\", arg2); }");
