/* select, poll and epoll over sockets that are all ready. */
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

#include "../bench.h"

static struct pollfd *sockets;
static unsigned long *select_set;
static struct epoll_event *events;
static int epoll;

/* A new TCP socket has room in its send buffer, so it is ready for writing and stays so. */
static void open_sockets(struct run *run)
{
	need_descriptors(run->size);
	sockets = (struct pollfd *)touched_memory(run->size * (long)sizeof(*sockets));
	for (long i = 0; i < run->size; i++) {
		sockets[i].fd = (int)check(sys(SYS_socket, AF_INET, SOCK_STREAM, 0), "TCP socket");
		sockets[i].events = POLLOUT;
	}
}

/* Not fd_set, which ends at descriptor 1,023. */
static void prepare_select(struct run *run)
{
	long bytes;

	open_sockets(run);
	bytes = (sockets[run->size - 1].fd / LONG_BIT + 1) * (long)sizeof(long);
	select_set = memset(touched_memory(bytes), 0, (size_t)bytes);
	for (long i = 0; i < run->size; i++)
		select_set[sockets[i].fd / LONG_BIT] |= 1UL << sockets[i].fd % LONG_BIT;
}

/* arm64 has only the newer calls. With no time-out and no signal mask they do the same work. */
#ifndef SYS_select
#define SYS_select SYS_pselect6
#define SYS_poll SYS_ppoll
#define SYS_epoll_wait SYS_epoll_pwait
#endif

static void time_select(struct run *run)
{
	int limit = sockets[run->size - 1].fd + 1;
	struct timespec now = { 0 };

	TIMED(run)
		expect(sys(SYS_select, limit, 0, select_set, 0, &now, 0), run->size, "select");
}

static void time_poll(struct run *run)
{
	TIMED(run)
		expect(sys(SYS_poll, sockets, run->size, 0, 0), run->size, "poll");
}

static void prepare_epoll(struct run *run)
{
	open_sockets(run);
	events = (struct epoll_event *)touched_memory(run->size * (long)sizeof(*events));
	epoll = (int)check(sys(SYS_epoll_create1, 0), "epoll_create1");
	for (long i = 0; i < run->size; i++) {
		struct epoll_event wanted = { .events = EPOLLOUT };

		check(sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, sockets[i].fd, &wanted),
		      "epoll_ctl");
	}
}

static void time_epoll(struct run *run)
{
	TIMED(run)
		expect(sys(SYS_epoll_wait, epoll, events, run->size, 0), run->size, "epoll_wait");
}

#define READINESS(prefix, call, prepare, ...)                                                \
	BENCHMARK(.name = prefix #call, .set = "core", .summary = #call " on ready sockets", \
		  .revision = 1, .size_unit = "sockets", .memory_per_size = PAGE,            \
		  .setup = (prepare), .sample = time_##call, __VA_ARGS__)
#define READINESS_SIZES(call, prepare)                                                   \
	READINESS("", call, prepare, .size = 10, .samples = 10000, .count_samples = 512, \
		  .shortest_ns = 200);                                                   \
	READINESS("big-", call, prepare, .size = 1000, .samples = 5000, .count_samples = 32)

READINESS_SIZES(select, prepare_select);
READINESS_SIZES(poll, open_sockets);
READINESS_SIZES(epoll, prepare_epoll);
