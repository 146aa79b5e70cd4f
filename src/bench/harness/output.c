#include "output.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../system/environment.h"
#include "job.h"

enum { MOST_RUNS = 16, KEPT_BYTES = 1 << 16, PATIENCE_MS = 200 };

/* The last of each. A ring, so that a program which never stops printing fills nothing. */
struct outputs {
	size_t runs;
	struct ring {
		size_t written;
		char bytes[KEPT_BYTES];
	} rings[MOST_RUNS];
};

static struct outputs *outputs;
static pid_t reader;

static struct outputs *mapped(int fd)
{
	return mmap(NULL, sizeof(struct outputs), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

int output_open(void)
{
	int made = memfd_create("output", 0), fd = fcntl(made, F_DUPFD_CLOEXEC, OUTPUT_FD + 1);

	if (fd < 0 || ftruncate(fd, sizeof(struct outputs)))
		die("cannot hold a command's output: %s. Raise the limit.", strerror(errno));
	close(made);
	return fd;
}

static json_t *text_of(const struct ring *ring)
{
	static char text[KEPT_BYTES + 1];
	size_t length = 0;

	for (size_t at = ring->written > KEPT_BYTES ? ring->written - KEPT_BYTES : 0;
	     at < ring->written; at++)
		if (ring->bytes[at % KEPT_BYTES])
			text[length++] = ring->bytes[at % KEPT_BYTES];
	text[length] = '\0';
	return json_text(text);
}

json_t *output_close(int fd)
{
	const struct outputs *all = mapped(fd);
	json_t *texts = json_array();

	close(fd);
	if (all == MAP_FAILED)
		return texts;
	for (size_t run = all->runs > MOST_RUNS ? all->runs - MOST_RUNS : 0; run < all->runs; run++)
		json_array_append_new(texts, text_of(&all->rings[run % MOST_RUNS]));
	munmap((void *)all, sizeof(*all));
	return texts;
}

static void keep(const char *bytes, size_t length)
{
	struct ring *ring = &outputs->rings[(outputs->runs - 1) % MOST_RUNS];

	while (length--)
		ring->bytes[ring->written++ % KEPT_BYTES] = *bytes++;
}

int output_begin(void)
{
	char chunk[4 * PAGE];
	ssize_t length;
	int ends[2];

	if (!outputs) {
		outputs = mapped(OUTPUT_FD);
		if (outputs == MAP_FAILED)
			fail("mmap: %s", strerror(errno));
		close(OUTPUT_FD);
	}
	outputs->rings[outputs->runs++ % MOST_RUNS].written = 0;
	check(libc(pipe2(ends, O_CLOEXEC)), "pipe");
	reader = (pid_t)check(libc(fork()), "fork");
	close(ends[!reader]);
	if (reader)
		return ends[1];
	while ((length = read(ends[0], chunk, sizeof(chunk))) > 0)
		keep(chunk, (size_t)length);
	_exit(0);
}

/* A daemon that the run has left behind may hold the pipe open. The reader then stays for it. */
void output_end(int fd, const char *errors)
{
	close(fd);
	for (int waited = 0; waited < PATIENCE_MS && !waitpid(reader, NULL, WNOHANG); waited++)
		poll(NULL, 0, 1);
	keep(errors, strlen(errors));
}
