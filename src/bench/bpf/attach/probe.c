/* --config probe=NAME: one probe of the set `probes`, for every process. */
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "../probes.h"
#include "kind.h"

static const char *name;
static struct probe *probe;
static struct probe_counts counts;
static uint64_t fired[LOOKS], dropped[LOOKS];

static void prepare(const struct harness *harness, const json_t *wanted)
{
	name = json_is_string(wanted) ? json_string_value(wanted) : "";
}

static void attach(void)
{
	struct probe_error error;

	probe = probe_attach(name, PROBE_MACHINE, &error);
	if (!probe)
		(error.lacking ? skip : fail)("%s", error.text);
}

static uint64_t firings(void)
{
	check(probe_count(probe, &counts), "reading the probe's counts");
	return counts.firings;
}

static uint32_t attached(const struct harness *harness, json_t *report)
{
	int fd = (int)check(libc(open("/proc/self/exe", O_RDONLY)), "opening /proc/self/exe");
	uint64_t before = firings();
	char byte;

	/* Through libc, where the uprobes are. */
	expect(libc(read(fd, &byte, 1)), 1, "read");
	close(fd);
	if (firings() - before < probe_firings_per_read(probe))
		fail("the probe is attached, but a read did not fire it. Stop other tracers");
	json_object_set_new(report, "probes", json_integer(probe_firings_per_read(probe)));
	return 0;
}

static void look(int number)
{
	fired[number] = firings();
	dropped[number] = counts.dropped;
}

static void serve(int fd)
{
	struct pollfd either[] = { { fd, POLLIN, 0 }, { probe_output_fd(probe), POLLIN, 0 } };

	while (!either[0].revents)
		if (poll(either, 2, -1) > 0)
			probe_drain(probe);
}

static void detach(void)
{
	probe_detach(probe);
}

static void detached(json_t *report)
{
	json_object_set_new(report, "firings", json_integer(between_looks(fired)));
	json_object_set_new(report, "dropped", json_integer(between_looks(dropped)));
}

const struct attach_kind attach_probe = {
	.key = "probe",
	.prepare = prepare,
	.attach = attach,
	.attached = attached,
	.look = look,
	.serve = serve,
	.detach = detach,
	.detached = detached,
};
