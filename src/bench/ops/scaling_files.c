/* Files on several CPUs at once: one for each worker, or a common one. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../bench.h"

#define COMMON "common"
/* Few, so that the copy does not hide the rest. */
#define IN_BYTES .implied_size = 256, .size_unit = "bytes"

static int open_file(const char *name, int flags)
{
	return (int)check(sys(SYS_openat, AT_FDCWD, name, O_RDWR | flags, 0600), "open");
}

static void close_file(long fd)
{
	expect(sys(SYS_close, fd), 0, "close");
}

static void make_common_file(struct run *run)
{
	close_file(open_file(COMMON, O_CREAT));
}

/* Each worker has a descriptor and a page of its own. O_NOATIME keeps a read from writing. */
static void open_page(struct run *run, const char *name, long page)
{
	struct worker *own = &run->worker;

	if (run->size > PAGE)
		fail("each worker has a page of %ld bytes. Choose a smaller --size", PAGE);
	own->fd = open_file(name, O_CREAT | O_NOATIME);
	own->memory = touched_memory(PAGE);
	own->at = page * PAGE;
	expect(sys(SYS_pwrite64, own->fd, own->memory, PAGE, own->at), PAGE, "pwrite");
}

static void open_own(struct run *run)
{
	open_page(run, run->worker.name, 0);
}

static void open_common(struct run *run)
{
	open_page(run, COMMON, run->worker.number);
}

static void time_dup(struct run *run)
{
	TIMED(run)
		close_file(check(sys(SYS_dup, run->worker.fd), "dup"));
}

SCALING("dup", .summary = "Duplicate a descriptor of one's own and close it", .revision = 1,
	.count_samples = 256, .setup = open_own, .sample = time_dup);

static void time_open(struct run *run)
{
	TIMED(run)
		close_file(open_file(run->worker.name, 0));
}

SCALING("open", .summary = "Open a file of one's own and close it", .revision = 1,
	.count_samples = 256, .setup = open_own, .sample = time_open);

static void time_common_open(struct run *run)
{
	TIMED(run)
		close_file(open_file(COMMON, 0));
}

SCALING("common-open", .summary = "Open a common file and close it", .revision = 1,
	.count_samples = 256, .share = make_common_file, .sample = time_common_open);

static void time_stat(struct run *run)
{
	struct stat status;

	TIMED(run)
		expect(sys(SYS_newfstatat, AT_FDCWD, COMMON, &status, 0), 0, "stat");
}

SCALING("stat", .summary = "Get the status of a common file by its name", .revision = 1,
	.count_samples = 256, .share = make_common_file, .sample = time_stat);

static void time_pread(struct run *run)
{
	const struct worker *own = &run->worker;
	long bytes = run->size;

	TIMED(run)
		expect(sys(SYS_pread64, own->fd, own->memory, bytes, own->at), bytes, "pread");
}

static void time_pwrite(struct run *run)
{
	const struct worker *own = &run->worker;
	long bytes = run->size;

	TIMED(run)
		expect(sys(SYS_pwrite64, own->fd, own->memory, bytes, own->at), bytes, "pwrite");
}

SCALING("pread", .summary = "Read from a file of one's own", .revision = 1, .count_samples = 256,
	.setup = open_own, .sample = time_pread, IN_BYTES);

SCALING("common-pread", .summary = "Read from one's own page of a common file", .revision = 1,
	.count_samples = 256, .setup = open_common, .sample = time_pread, IN_BYTES);

SCALING("pwrite", .summary = "Overwrite part of a file of one's own", .revision = 1,
	.count_samples = 256, .setup = open_own, .sample = time_pwrite, IN_BYTES);

SCALING("common-pwrite", .summary = "Overwrite part of one's own page of a common file",
	.revision = 1, .count_samples = 256, .setup = open_common, .sample = time_pwrite, IN_BYTES);

static void time_unlink(struct run *run)
{
	TIMED(run) {
		close_file(open_file(run->worker.name, O_CREAT | O_EXCL));
		expect(sys(SYS_unlinkat, AT_FDCWD, run->worker.name, 0), 0, "unlink");
	}
}

SCALING("unlink", .summary = "Create a file in a common directory and unlink it", .revision = 1,
	.count_samples = 128, .sample = time_unlink);

static void time_lock(struct run *run)
{
	struct flock lock = { .l_type = F_WRLCK }, unlock = { .l_type = F_UNLCK };

	TIMED(run) {
		expect(sys(SYS_fcntl, run->worker.fd, F_SETLK, &lock), 0, "fcntl");
		expect(sys(SYS_fcntl, run->worker.fd, F_SETLK, &unlock), 0, "fcntl");
	}
}

SCALING("lock", .summary = "Lock a file of one's own and unlock it", .revision = 1,
	.count_samples = 256, .setup = open_own, .sample = time_lock);
