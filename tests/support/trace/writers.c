/*
 * writers ID [RING COMMAND]: two threads and a signal handler write numbered events, and print how
 * many. With RING it begins the trace, and a forked child and COMMAND write at the same time.
 */
#include <kerndrift-trace.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app.h"

enum { EACH = 50000 };

static unsigned int id;
static volatile uint32_t handled;

static void on_alarm(int signal)
{
	kdt_event(TRACE_SUBSYS_WRITER, id, handled++);
}

static void *write_all(void *offset)
{
	for (uint32_t i = 0; i < EACH; i++) {
		kdt_event(TRACE_SUBSYS_WRITER, id + (uintptr_t)offset, i);
		if (i % 2048 == 0)
			usleep(1);
	}
	dprintf(1, "%lu %d\n", id + (uintptr_t)offset, EACH);
	return NULL;
}

static void work(void)
{
	pthread_t thread;
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	signal(SIGALRM, on_alarm);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	pthread_create(&thread, NULL, write_all, (void *)1);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 150 }, { 0, 150 } }, NULL);
	write_all((void *)2);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	pthread_join(thread, NULL);
	dprintf(1, "%u %u\n", id, handled);
}

int main(int argc, char **argv)
{
	struct kdt_options options = { .dictionary = TRACE_DICTIONARY,
				       .to = "app.kdt",
				       .flush_percent = 25 };
	int status, failed = 0;

	id = atoi(argv[1]);
	options.events_per_cpu = argc > 2 ? atoi(argv[2]) : 0;
	if (kdt_open(&options))
		return 1;
	if (argc > 2 && !fork()) {
		setenv("KERNDRIFT_TRACE", kdt_address(), 1);
		execl("/bin/sh", "sh", "-c", argv[3], NULL);
		return 1;
	}
	if (argc > 2 && !fork())
		id += 10;
	work();
	while (wait(&status) > 0)
		failed |= status;
	return kdt_close() || failed;
}
