/* Beginning, joining and ending a trace. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "arch.h"

enum { USUAL_EVENTS = 1 << 16, FEWEST_EVENTS = 16, MOST_EVENTS = 1 << 28 };

static pid_t owner;
static int region_fd = -1;
static char address[4096];

static int add_dictionary(struct kdt_region *region, const char *dictionary)
{
	size_t length = dictionary ? strlen(dictionary) : 0,
	       padded = roundup(length, sizeof(uint32_t));
	uint32_t start = KDT_LOAD(region->dictionaries_end);
	char *all = (char *)region->dictionaries;

	/* Every run of a program brings the same one. */
	if (!length || memmem(all, start, dictionary, length))
		return 0;
	do {
		if (start + padded + 2 * sizeof(uint32_t) > KDT_DICTIONARY_BYTES)
			return -E2BIG;
	} while (!__atomic_compare_exchange_n(&region->dictionaries_end, &start,
					      start + padded + sizeof(uint32_t), false,
					      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
	memset(mempcpy(all + start + sizeof(uint32_t), dictionary, length), ' ', padded - length);
	KDT_STORE(region->dictionaries[start / sizeof(uint32_t)], (uint32_t)padded);
	return 0;
}

static struct kdt_region *mapped(int fd, size_t size)
{
	void *region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return region == MAP_FAILED ? NULL : region;
}

int kdt_join(const char *path, const char *dictionary)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK), error = -EPROTO;
	struct kdt_region *region = NULL;
	struct stat file;

	if (fd < 0)
		return -errno;
	if (!fstat(fd, &file) && (size_t)file.st_size > sizeof(*region))
		region = mapped(fd, (size_t)file.st_size);
	close(fd);
	if (region && region->layout == KDT_LAYOUT && region->size == (size_t)file.st_size)
		error = add_dictionary(region, dictionary);
	if (error && region)
		munmap(region, (size_t)file.st_size);
	if (error)
		return error;
	snprintf(address, sizeof(address), "%s", path);
	kdt_use(region);
	return 0;
}

static struct kdt_region *new_region(size_t events, unsigned int percent)
{
	unsigned int cpus = (unsigned int)MIN(MAX(get_nprocs_conf(), 1), KDT_MOST_CPUS);
	size_t stride = sizeof(struct kdt_ring) + events * sizeof(struct kdt_event);
	size_t size = sizeof(struct kdt_region) + 2 * stride * cpus;
	struct kdt_region *region = NULL;

	region_fd = memfd_create("kerndrift-trace", MFD_CLOEXEC);
	if (region_fd >= 0 && !ftruncate(region_fd, (off_t)size))
		region = mapped(region_fd, size);
	if (!region)
		return NULL;
	region->layout = KDT_LAYOUT;
	region->cpus = cpus;
	region->size = size;
	region->stride = stride;
	region->mask = events - 1;
	region->fill_level = percent ? MIN(MAX(events * percent / 100, 1), events - 1) : events;
	for (unsigned int i = 0; i < 2 * cpus; i++)
		kdt_ring(region, i)->limit = region->fill_level;
	return region;
}

static void disown(void)
{
	int fd = __atomic_exchange_n(&region_fd, -1, __ATOMIC_SEQ_CST);

	if (fd >= 0)
		close(fd);
	owner = 0;
}

/* A child only writes events. It must not hold the port, or a lock that nobody will release. */
static void after_fork(void)
{
	if (owner) {
		disown();
		kdt_flush_forget();
	}
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}

/* The mapping stays, for a thread that is still on its way into it. Only its pages go. */
static void release(struct kdt_region *region)
{
	kdt_use(NULL);
	if (region)
		madvise(region->rings, region->size - sizeof(*region), MADV_REMOVE);
	disown();
}

int kdt_open(const struct kdt_options *options)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *existing = secure_getenv("KERNDRIFT_TRACE");
	size_t events = options->events_per_cpu ? options->events_per_cpu : USUAL_EVENTS;
	struct kdt_region *region;
	int error;

	if (kdt_region())
		return -EBUSY;
	if (existing && *existing && !options->write)
		return kdt_join(existing, options->dictionary);
	if (!powerof2(events) || events < FEWEST_EVENTS || events > MOST_EVENTS ||
	    options->flush_percent > 100 || !options->to == !options->write)
		return -EINVAL;
	region = new_region(events, options->flush_percent);
	error = region ? add_dictionary(region, KERNDRIFT_DICTIONARY) : -errno;
	if (region && !error)
		error = add_dictionary(region, options->dictionary);
	if (region && !error) {
		pthread_once(&once, watch_forks);
		owner = getpid();
		snprintf(address, sizeof(address), "/proc/%d/fd/%d", owner, region_fd);
		kdt_measure_clocks(region->cpus, kdt_now);
		kdt_use(region);
		error = kdt_flush_begin(options);
	}
	if (region && !error)
		kdt_set_gates(region);
	else
		release(region);
	return error;
}

const char *kdt_address(void)
{
	return kdt_region() ? address : NULL;
}

int kdt_flush(void)
{
	if (!kdt_region())
		return -EBADF;
	return owner == getpid() ? kdt_flush_rings() : -EPERM;
}

int kdt_close(void)
{
	struct kdt_region *region = kdt_region();
	int error;

	if (!region)
		return -EBADF;
	if (owner != getpid()) {
		kdt_use(NULL);
		return 0;
	}
	KDT_STORE(region->ended, true);
	kdt_set_gates(region);
	error = kdt_flush_end();
	release(region);
	return error;
}
