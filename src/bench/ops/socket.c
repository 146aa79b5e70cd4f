/* Messages between two processes. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../bench.h"

static int ends[2], request[2], reply[2];
static long bytes;
static char *message;

static inline void send_message(int fd)
{
	expect(sys(SYS_sendto, fd, message, bytes, MSG_DONTWAIT, 0, 0), bytes, "sendto");
}

static inline void receive_message(int fd)
{
	expect(sys(SYS_recvfrom, fd, message, bytes, MSG_DONTWAIT, 0, 0), bytes, "recvfrom");
}

/* The peer waits on a pipe and not on the socket, so a timed call never includes waking it. */
static void ask_peer(void)
{
	put_byte(request[1]);
	get_byte(reply[0]);
}

static void receive_when_asked(void)
{
	get_byte(request[0]);
	receive_message(ends[1]);
	put_byte(reply[1]);
}

static void send_when_asked(void)
{
	get_byte(request[0]);
	send_message(ends[1]);
	put_byte(reply[1]);
}

/*
 * A long message takes blocks of up to eight pages. Whether the allocator must split larger ones
 * for it, and merge them again, depends on what ran before. So leave it free blocks of every size
 * that cannot merge, as a machine has that has run for a while: take them in pairs, and free one.
 */
static void scatter_free_pages(void)
{
	enum { LARGEST = 8 * PAGE, BLOCKS = 5 };
	char *block = touched_memory(LARGEST);
	int held[LARGEST / PAGE + 1];

	for (long size = LARGEST; size >= PAGE; size /= 2) {
		int kept[2], freed[2];

		check(libc(socketpair(AF_UNIX, SOCK_STREAM, 0, kept)), "UNIX socket");
		check(libc(socketpair(AF_UNIX, SOCK_STREAM, 0, freed)), "UNIX socket");
		for (int i = 0; i < 2 * BLOCKS; i++)
			sys(SYS_sendto, i % 2 ? freed[0] : kept[0], block, size, MSG_DONTWAIT, 0,
			    0);
		held[size / PAGE] = freed[1];
	}
	for (long pages = 1; pages <= LARGEST / PAGE; pages *= 2)
		close(held[pages]);
}

static void connect_peer(struct run *run, void (*peer)(void))
{
	bytes = run->size;
	check(sys(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends), "UNIX socket");
	check(libc(pipe(request)), "pipe");
	check(libc(pipe(reply)), "pipe");
	message = touched_memory(bytes);
	if (sys(SYS_sendto, ends[0], message, bytes, MSG_DONTWAIT, 0, 0) != bytes)
		skip("%ld bytes do not fit a socket's buffer (net.core.wmem_default)", bytes);
	receive_message(ends[1]);
	start_partner(peer);
	if (run->clock == CLOCK_KIND_ICOUNT && bytes > PAGE) {
		/* The partner's first steps take pages too. */
		usleep(5000);
		scatter_free_pages();
	}
}

static void prepare_send(struct run *run)
{
	connect_peer(run, receive_when_asked);
}

static void time_send(struct run *run)
{
	TIMED(run)
		send_message(ends[0]);
	ask_peer();
}

static void prepare_recv(struct run *run)
{
	connect_peer(run, send_when_asked);
}

static void time_recv(struct run *run)
{
	ask_peer();
	TIMED(run)
		receive_message(ends[0]);
}

#define MESSAGE(prefix, call, text, length, counted)                                              \
	BENCHMARK(.name = prefix #call, .set = "core", .summary = (text), .revision = 1,          \
		  .size = (length), .size_unit = "bytes", .memory_per_size = 4, .samples = 10000, \
		  .count_samples = (counted), .setup = prepare_##call, .sample = time_##call)

MESSAGE("", send, "Send a message on a UNIX socket", 1, 512);
MESSAGE("big-", send, "Send a message on a UNIX socket", 96000, 320);
MESSAGE("", recv, "Receive a waiting message from a UNIX socket", 1, 512);
MESSAGE("big-", recv, "Receive a waiting message from a UNIX socket", 96000, 320);

static void echo(void)
{
	get_byte(ends[1]);
	put_byte(ends[1]);
}

static void put_all(int fd)
{
	expect(sys(SYS_write, fd, message, bytes), bytes, "write");
}

static void get_all(int fd)
{
	expect(sys(SYS_recvfrom, fd, message, bytes, MSG_WAITALL, 0, 0), bytes, "recvfrom");
}

static void echo_all(void)
{
	get_all(ends[1]);
	put_all(ends[1]);
}

static void connect_loopback(struct run *run)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	long listener = check(sys(SYS_socket, AF_INET, SOCK_STREAM, 0), "TCP socket"), connected;
	socklen_t length = sizeof(address);
	int on = 1;

	ends[0] = (int)check(sys(SYS_socket, AF_INET, SOCK_STREAM, 0), "TCP socket");
	connected = sys(SYS_bind, listener, &address, length);
	if (!connected) {
		check(sys(SYS_listen, listener, 1), "listen");
		check(sys(SYS_getsockname, listener, &address, &length), "getsockname");
		connected = sys(SYS_connect, ends[0], &address, length);
	}
	if (connected == -EADDRNOTAVAIL || connected == -ENETUNREACH)
		skip("the loopback interface is down");
	check(connected, "connecting on loopback");
	ends[1] = (int)check(sys(SYS_accept, listener, 0, 0), "accept");
	for (int i = 0; i < 2; i++)
		check(sys(SYS_setsockopt, ends[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)),
		      "setsockopt");
	bytes = run->size;
	message = bytes > 1 ? touched_memory(bytes) : NULL;
	start_partner(message ? echo_all : echo);
}

static void time_round_trip(struct run *run)
{
	if (message)
		TIMED(run) {
			put_all(ends[0]);
			get_all(ends[0]);
		}
	else
		TIMED(run) {
			put_byte(ends[0]);
			get_byte(ends[0]);
		}
}

BENCHMARK(.name = "tcp-loopback", .set = "extra",
	  .summary = "A message there and back over TCP on loopback", .revision = 1,
	  .samples = 5000, .count_samples = 512, .setup = connect_loopback,
	  .sample = time_round_trip, .implied_size = 1, .size_unit = "bytes", .memory_per_size = 4);
