/*
 * Preloaded into stress-ng, to mark the part in which its stressors run.
 *
 * Each instance shows its state in its title, as "stress-ng-brk [run]". A stressor sets "run"
 * itself, and stress-ng sets "stop" when the stressor has returned.
 */
#include <stdarg.h>
#include <stdbool.h>

#include "../bench/mark.h"

static struct {
	bool began;
	long running;
} * instances;

static __attribute__((constructor)) void share_instances(void)
{
	const char *count = getenv("KERNDRIFT_INSTANCES");

	instances = mmap(NULL, sizeof(*instances), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (instances == MAP_FAILED)
		abort();
	instances->running = count ? strtol(count, NULL, 10) : 1;
	/* The exec stressor and the like start this program again. */
	unsetenv("KERNDRIFT_MARKS");
}

void setproctitle(const char *format, ...)
{
	const char *state = "";
	va_list arguments;

	va_start(arguments, format);
	if (!strcmp(format, "-%s [%s]") && va_arg(arguments, const char *))
		state = va_arg(arguments, const char *);
	va_end(arguments);
	if (!strcmp(state, "run") &&
	    !__atomic_exchange_n(&instances->began, true, __ATOMIC_ACQ_REL))
		kerndrift_start();
	if (!strcmp(state, "stop") && !__atomic_sub_fetch(&instances->running, 1, __ATOMIC_ACQ_REL))
		kerndrift_stop(1);
}
