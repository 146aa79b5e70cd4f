/* The tracing experiments in DTrace for Linux, which compiles D to BPF. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tracer.h"

/* The scripts use nothing of its library of D, which takes long to compile. */
#define FILES "sid dtrace:usr/sbin/dtrace libdtrace2:" LIBRARIES "/dtrace/bpf_dlib.o"
#define ENTRY "fbt:vmlinux:vfs_read:entry "
#define RETURN "fbt:vmlinux:vfs_read:return "
/* execname fails with "no CTF data" unless a type has made it load the kernel's BTF. */
#define LOAD_TYPES "BEGIN { sizeof(struct vmlinux`task_struct); } "

static struct process start_dtrace(const struct experiment *experiment)
{
	char script[512], library[PATH_MAX];

	if (experiment->hook == USER_FUNCTION)
		skip("DTrace's pid provider refuses static executables, such as kerndrift-bench");
	need_kernel_file("/sys/kernel/btf/vmlinux", "a kernel with BTF");
	need_kernel_file("/sys/kernel/debug/tracing/events", "tracefs under debugfs");
	/* Its BEGIN is a uprobe on itself. */
	need_kernel_file("/sys/kernel/debug/tracing/uprobe_events", "a kernel with uprobes");
	/* Totals are printed without their keys, which saves naming the addresses in a stack. */
	snprintf(script, sizeof(script), "BEGIN { printf(\"tracing\\n\"); } %s %s",
		 experiment->script,
		 experiment->output == TOTALS ? "END { printa(\"total %@d\\n\", @); }" : "");
	snprintf(library, sizeof(library), "-xsyslibdir=%s", programs_folder());
	return start_beside("dtrace", (char *[]){ "dtrace", "-q", library, "-n", script, NULL });
}

/* "total 7", or a histogram's "  2 |@@@   7". */
static long events_in_dtrace(const char *line)
{
	const char *bar = strchr(line, '|');

	if (bar)
		return strtol(bar + strspn(bar, "|@"), NULL, 10);
	return strncmp(line, "total ", strlen("total "))
		       ? 0
		       : strtol(line + strlen("total "), NULL, 10);
}

static const struct tracer dtrace = { start_dtrace, events_in_dtrace };

#define EXPERIMENT(suffix, ...) \
	TRACER_BENCHMARK(dtrace, FILES, suffix, "dtrace-control", __VA_ARGS__)

TRACER_BENCHMARK(dtrace, FILES, "control", NULL, "copy a byte with no probe on the way", NO_HOOK, 0,
		 SILENT, "");
EXPERIMENT("kprobe", "an empty probe on vfs_read", KERNEL_FUNCTION, 1, SILENT, ENTRY "{ 1; }");
EXPERIMENT("kretprobe", "an empty probe on the return of vfs_read", KERNEL_FUNCTION, 1, SILENT,
	   RETURN "{ 1; }");
EXPERIMENT("tracepoint-entry", "an empty probe on entering read", SYSTEM_CALL, 1, SILENT,
	   "syscall::read:entry { 1; }");
EXPERIMENT("tracepoint-exit", "an empty probe on leaving read", SYSTEM_CALL, 1, SILENT,
	   "syscall::read:return { 1; }");
EXPERIMENT("uprobe", "an empty probe on libc's read", USER_FUNCTION, 1, SILENT, NULL);
EXPERIMENT("uretprobe", "an empty probe on the return of libc's read", USER_FUNCTION, 1, SILENT,
	   NULL);
EXPERIMENT("filter", "test an argument", KERNEL_FUNCTION, 1, SILENT, ENTRY "/arg2 > 0/ { 1; }");
EXPERIMENT("map", "count", KERNEL_FUNCTION, 1, TOTALS, ENTRY "{ @ = count(); }");
EXPERIMENT("single-key", "count by process", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[pid] = count(); }");
EXPERIMENT("string-key", "count by command name", KERNEL_FUNCTION, 1, TOTALS,
	   LOAD_TYPES ENTRY "{ @[execname] = count(); }");
EXPERIMENT("two-keys", "count by process and name", KERNEL_FUNCTION, 1, TOTALS,
	   LOAD_TYPES ENTRY "{ @[pid, execname] = count(); }");
EXPERIMENT("kernel-stack", "count by kernel stack", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[stack()] = count(); }");
EXPERIMENT("user-stack", "count by user stack", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[ustack()] = count(); }");
EXPERIMENT("histogram", "a histogram of sizes", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @ = quantize(arg2); }");
EXPERIMENT("timing", "a histogram of durations", KERNEL_FUNCTION, 2, TOTALS,
	   ENTRY "{ self->began = timestamp; } " RETURN
		 "/self->began/ { @ = quantize(timestamp - self->began); self->began = 0; }");
EXPERIMENT("multiple", "a histogram by both stacks", KERNEL_FUNCTION, 1, TOTALS,
	   ENTRY "{ @[stack(), ustack()] = quantize(arg2); }");
EXPERIMENT("per-event", "print a line for each event", KERNEL_FUNCTION, 1, EVERY_EVENT,
	   ENTRY "{ printf(\"%d bytes\\n\", arg2); }");
