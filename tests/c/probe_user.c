/* Run in a guest by test_probes.py: what src/bench/bpf/probes.h promises and no benchmark shows. */
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../src/bench/bpf/loader.h"
#include "../../src/bench/bpf/probes.h"

#define REQUIRE(condition) ((condition) ? (void)0 : fail("line %d: %s", __LINE__, #condition))

void fail(const char *reason, ...)
{
	va_list arguments;

	va_start(arguments, reason);
	vfprintf(stderr, reason, arguments);
	va_end(arguments);
	exit(1);
}

void skip(const char *reason, ...)
{
	fail("the probes called skip(): %s", reason);
}

static struct probe *attached(const char *name, enum probe_scope scope)
{
	struct probe_error error;
	struct probe *probe = probe_attach(name, scope, &error);

	if (!probe)
		fail("%s", error.text);
	return probe;
}

static void read_bytes(int count)
{
	int zero = open("/dev/zero", O_RDONLY);
	char byte;

	while (count--)
		REQUIRE(read(zero, &byte, 1) == 1);
	close(zero);
}

/* Returns what a probe counted of reads by this process and by another. */
static struct probe_counts counted(const char *name, enum probe_scope scope, int own, int foreign)
{
	struct probe *probe = attached(name, scope);
	struct probe_counts before, after;

	REQUIRE(!probe_count(probe, &before));
	if (!fork()) {
		read_bytes(foreign);
		_exit(0);
	}
	wait(NULL);
	read_bytes(own);
	REQUIRE(!probe_count(probe, &after));
	probe_detach(probe);
	return (struct probe_counts){ after.firings - before.firings,
				      after.dropped - before.dropped, after.missed,
				      after.recorded - before.recorded };
}

static bool is_empty(const char *path)
{
	int fd = open(path, O_RDONLY);
	char byte;
	bool empty = read(fd, &byte, 1) == 0;

	close(fd);
	return empty;
}

static void kill_an_owner(void)
{
	pid_t owner = fork();

	if (!owner) {
		attached("timing", PROBE_MACHINE);
		attached("uprobe", PROBE_MACHINE);
		raise(SIGSTOP);
	}
	waitpid(owner, NULL, WUNTRACED);
	REQUIRE(!is_empty("/sys/kernel/debug/kprobes/list"));
	kill(owner, SIGKILL);
	waitpid(owner, NULL, 0);
	/* The kernel lists a kprobe until it has finished unpatching. */
	sleep(1);
	REQUIRE(is_empty("/sys/kernel/debug/kprobes/list"));
	REQUIRE(is_empty("/sys/kernel/tracing/kprobe_events"));
	REQUIRE(is_empty("/sys/kernel/tracing/uprobe_events"));
}

int main(void)
{
	enum { MORE_THAN_FIT = 20000 };
	struct probe_counts counts;
	struct probe_error error;

	REQUIRE(!probe_attach("kprob", PROBE_MACHINE, &error));
	REQUIRE(!error.lacking && strstr(error.text, "'kprob'"));

	counts = counted("single-key", PROBE_THIS_THREAD, 5, 7);
	REQUIRE(counts.firings == 5 && counts.recorded == 12 && !counts.dropped);
	counts = counted("uprobe", PROBE_MACHINE, 5, 7);
	REQUIRE(counts.firings == 12);
	counts = counted("per-event", PROBE_MACHINE, 0, MORE_THAN_FIT);
	REQUIRE(counts.firings == MORE_THAN_FIT && counts.dropped && counts.recorded);
	REQUIRE(counts.recorded + counts.dropped == counts.firings && !counts.missed);

	kill_an_owner();
	return 0;
}
