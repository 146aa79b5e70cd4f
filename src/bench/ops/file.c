/* Reading, writing and naming files that are in the page cache. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../bench.h"

static int fd;
static char *buffer;
static const char *name;

static void make_file(struct run *run)
{
	fd = scratch_file(run->size * PAGE);
	buffer = touched_memory(run->size * PAGE);
	/* Until a batch of pages has moved to the active list, every other access tries again. */
	for (long accessed = run->size; accessed < 128; accessed += run->size)
		expect(sys(SYS_pread64, fd, buffer, run->size * PAGE, 0), run->size * PAGE,
		       "pread");
}

static void time_read(struct run *run)
{
	long bytes = run->size * PAGE;

	expect(sys(SYS_lseek, fd, 0, SEEK_SET), 0, "lseek");
	TIMED(run)
		expect(sys(SYS_read, fd, buffer, bytes), bytes, "read");
}

static void time_write(struct run *run)
{
	long bytes = run->size * PAGE;

	expect(sys(SYS_lseek, fd, 0, SEEK_SET), 0, "lseek");
	TIMED(run)
		expect(sys(SYS_write, fd, buffer, bytes), bytes, "write");
}

#define FILE_SIZES(operation, text)                                                              \
	FILE_SIZE("small-", operation, text, .size = 1, .samples = 10000, .count_samples = 512); \
	FILE_SIZE("med-", operation, text, .size = 10, .samples = 10000, .count_samples = 512);  \
	FILE_SIZE("big-", operation, text, .size = 10000, .samples = 100, .count_samples = 2)
#define FILE_SIZE(prefix, operation, text, ...)                                               \
	BENCHMARK(.name = prefix #operation, .set = "core", .summary = (text), .revision = 1, \
		  .size_unit = "pages", .memory_per_size = 2 * PAGE, .setup = make_file,      \
		  .sample = time_##operation, __VA_ARGS__)

FILE_SIZES(read, "Read a whole cached file in one call");
FILE_SIZES(write, "Overwrite a whole cached file in one call");

static void make_name(struct run *run)
{
	enum { DEEPEST = 2000 };
	static char path[2 * DEEPEST + 80];
	char *end;

	if (run->size == 1) {
		name = scratch_name();
		return;
	}
	if (run->size > DEEPEST)
		fail("a path has room for %d components. Choose a smaller --size", DEEPEST);
	end = stpcpy(path, scratch_name());
	check(libc(unlink(path)), "unlink");
	for (long depth = 1; depth < run->size; depth++, end = stpcpy(end, "/d"))
		check(libc(mkdir(path, 0700)), "mkdir");
	close((int)check(libc(creat(path, 0600)), "creat"));
	name = path;
}

static void time_open_close(struct run *run)
{
	TIMED(run) {
		long opened = check(sys(SYS_openat, AT_FDCWD, name, O_RDONLY), "openat");

		expect(sys(SYS_close, opened), 0, "close");
	}
}

BENCHMARK(.name = "open-close", .set = "extra", .summary = "Open a file by name and close it",
	  .revision = 1, .samples = 10000, .count_samples = 512, .shortest_ns = 600,
	  .setup = make_name, .sample = time_open_close, .implied_size = 1,
	  .size_unit = "path components");

static void time_stat(struct run *run)
{
	struct stat status;

	TIMED(run)
		expect(sys(SYS_newfstatat, AT_FDCWD, name, &status, 0), 0, "newfstatat");
}

BENCHMARK(.name = "stat", .set = "extra", .summary = "Get a file's status by name", .revision = 1,
	  .samples = 10000, .count_samples = 512, .shortest_ns = 200, .setup = make_name,
	  .sample = time_stat, .implied_size = 1, .size_unit = "path components");
