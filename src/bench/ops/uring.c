/* io_uring: each sample prepares, submits and reaps its requests. */
#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "../bench.h"

static struct io_uring ring;
static int fd, ends[2];
static char *buffer;
static long bytes = PAGE;

static void open_ring(long entries, int opcode)
{
	int error = io_uring_queue_init(entries ? (unsigned int)entries : 1, &ring, 0);
	struct io_uring_probe *probe;

	if (error == -EPERM || error == -EACCES)
		skip("io_uring is forbidden here (kernel.io_uring_disabled, or a seccomp filter)");
	if (error == -ENOMEM)
		skip("io_uring needs more locked memory (ulimit -l)");
	check(error, "io_uring_setup");
	probe = io_uring_get_probe_ring(&ring);
	if (!probe || !io_uring_opcode_supported(probe, opcode))
		skip("this kernel's io_uring lacks the operation");
	io_uring_free_probe(probe);
	buffer = touched_memory(bytes);
}

static inline struct io_uring_sqe *next(void)
{
	return io_uring_get_sqe(&ring);
}

static inline void complete(unsigned int count, long wanted)
{
	struct io_uring_cqe *done;

	expect(io_uring_submit_and_wait(&ring, count), count, "io_uring_enter");
	while (count--) {
		check(io_uring_wait_cqe(&ring, &done), "io_uring_enter");
		expect(done->res, wanted, "the io_uring request");
		io_uring_cqe_seen(&ring, done);
	}
}

#define URING(suffix, text, prepare, time, ...)                                                 \
	BENCHMARK(.name = "uring-" suffix, .set = "uring", .summary = (text), .revision = 1,    \
		  .samples = 10000, .count_samples = 512, .setup = (prepare), .sample = (time), \
		  __VA_ARGS__)

static void prepare_nop(struct run *run)
{
	open_ring(run->size, IORING_OP_NOP);
}

static void time_nop(struct run *run)
{
	unsigned int count = run->size ? (unsigned int)run->size : 1;

	TIMED(run) {
		for (unsigned int i = 0; i < count; i++)
			io_uring_prep_nop(next());
		complete(count, 0);
	}
}

URING("nop", "One request that does nothing", prepare_nop, time_nop, .shortest_ns = 100);
URING("nop-batch", "Many such requests in one call", prepare_nop, time_nop, .size = 32,
      .size_unit = "requests");

static void prepare_file(struct run *run)
{
	bytes = run->size * PAGE;
	open_ring(1, IORING_OP_READ);
	fd = scratch_file(bytes);
}

static void prepare_registered(struct run *run)
{
	int error;

	prepare_file(run);
	error = io_uring_register_buffers(&ring, &(struct iovec){ buffer, (size_t)bytes }, 1);
	if (error == -ENOMEM)
		skip("registering a buffer needs more locked memory (ulimit -l)");
	check(error, "io_uring_register");
}

#define IN_PAGES .implied_size = 1, .size_unit = "pages", .memory_per_size = 2 * PAGE
#define TIME_PAGE(operation, ...)                                                          \
	static void time_##operation(struct run *run)                                      \
	{                                                                                  \
		TIMED(run) {                                                               \
			io_uring_prep_##operation(next(), fd, buffer, (unsigned int)bytes, \
						  __VA_ARGS__);                            \
			complete(1, bytes);                                                \
		}                                                                          \
	}

TIME_PAGE(read, 0)
TIME_PAGE(write, 0)
TIME_PAGE(read_fixed, 0, 0)
TIME_PAGE(write_fixed, 0, 0)

URING("read", "Read a cached page", prepare_file, time_read, IN_PAGES);
URING("write", "Overwrite a cached page", prepare_file, time_write, IN_PAGES);
URING("read-fixed", "Read a cached page into a registered buffer", prepare_registered,
      time_read_fixed, IN_PAGES);
URING("write-fixed", "Overwrite a cached page from a registered buffer", prepare_registered,
      time_write_fixed, IN_PAGES);

static void prepare_sockets(struct run *run)
{
	open_ring(1, IORING_OP_SEND);
	check(sys(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends), "UNIX socket");
}

static void time_poll(struct run *run)
{
	TIMED(run) {
		io_uring_prep_poll_add(next(), ends[0], POLLOUT);
		complete(1, POLLOUT);
	}
}

static void time_send(struct run *run)
{
	TIMED(run) {
		io_uring_prep_send(next(), ends[0], buffer, 1, 0);
		complete(1, 1);
	}
	get_byte(ends[1]);
}

static void time_recv(struct run *run)
{
	put_byte(ends[1]);
	TIMED(run) {
		io_uring_prep_recv(next(), ends[0], buffer, 1, 0);
		complete(1, 1);
	}
}

URING("poll", "Poll a ready socket", prepare_sockets, time_poll, .shortest_ns = 200);
URING("send", "Send a byte on a UNIX socket", prepare_sockets, time_send);
URING("recv", "Receive a waiting byte from a UNIX socket", prepare_sockets, time_recv);
