/* Calls the library as each line of its input says, and prints the result. */
#include <kerndrift-trace.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app.h"

static struct kdt_options options = { .dictionary = TRACE_DICTIONARY };

static int step(const char *verb, const char *operand)
{
	static uint32_t next;
	int number = atoi(operand);

	options.to = operand;
	if (!strcmp(verb, "open"))
		return kdt_open(&options);
	if (!strcmp(verb, "every"))
		return options.flush_ms = number;
	if (!strcmp(verb, "port"))
		return kdt_port();
	if (!strcmp(verb, "flush"))
		return kdt_flush();
	if (!strcmp(verb, "close"))
		return kdt_close();
	if (!strcmp(verb, "room")) {
		signal(SIGXFSZ, SIG_IGN);
		return setrlimit(RLIMIT_FSIZE, &(struct rlimit){ number, number });
	}
	/* The child takes over, while its parent waits with the trace open. */
	if (!strcmp(verb, "fork")) {
		return fork() ? wait(NULL) < 0 : 0;
	}
	if (!strcmp(verb, "exit"))
		_exit(0);
	while (number--)
		KDT_EVENT(APP, STEP, next++);
	return 0;
}

int main(void)
{
	char line[200];

	while (fgets(line, sizeof(line), stdin)) {
		char verb[200] = "", operand[200] = "";

		sscanf(line, "%s %s", verb, operand);
		dprintf(1, "%d\n", step(verb, operand));
	}
	return 0;
}
