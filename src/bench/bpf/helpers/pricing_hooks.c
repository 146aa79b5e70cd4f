/* The places where the programs of pricing.h run. Each attachment ends with the process. */
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "pricing.h"

/* FSCONFIG_CMD_CREATE, whose header clashes with libc's. */
enum { CREATE_FILESYSTEM = 6 };

static int sender, receiver;
static char *memory;

bool in_guest(void)
{
	return !access("/job.json", F_OK) && !access("/kerndrift-bench", F_OK);
}

void need_guest(const char *because)
{
	if (!in_guest())
		skip("it %s, so it runs only in a guest; name one with --kernel", because);
}

int root_cgroup(void)
{
	static const char *const places[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
	struct statfs found;
	long context, mount;

	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++)
		if (!statfs(places[i], &found) && found.f_type == CGROUP2_SUPER_MAGIC)
			return (int)check(libc(open(places[i], O_RDONLY)), "opening a cgroup");
	need_guest("would have to mount cgroup2");
	context = sys(SYS_fsopen, "cgroup2", 0);
	if (context == -ENODEV)
		skip("this kernel has no cgroups");
	check(sys(SYS_fsconfig, check(context, "fsopen"), CREATE_FILESYSTEM, 0, 0, 0), "fsconfig");
	mount = check(sys(SYS_fsmount, context, 0, 0), "fsmount");
	return (int)check(libc(openat((int)mount, ".", O_RDONLY)), "opening a cgroup");
}

static void fire_run(struct run *run)
{
	union bpf_attr request;
	long status = 0;

	memset(&request, 0, sizeof(request));
	request.test.prog_fd = trial.program;
	TIMED(run)
		status = sys(SYS_bpf, BPF_PROG_TEST_RUN, &request, sizeof(request.test));
	if (status == -524) /* the kernel's own ENOTSUPP */
		skip("this kernel cannot test-run a raw tracepoint, as those from 5.10 on can");
	check(status, "BPF_PROG_TEST_RUN");
}

const struct hook hook_run = { .type = BPF_PROG_TYPE_RAW_TRACEPOINT, .fire = fire_run };

static struct sockaddr_in bind_receiver(int type)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);

	receiver = (int)check(libc(socket(AF_INET, type, 0)), "socket");
	check(libc(bind(receiver, (struct sockaddr *)&address, size)), "bind");
	check(libc(getsockname(receiver, (struct sockaddr *)&address, &size)), "getsockname");
	return address;
}

static void connect_datagrams(void)
{
	struct sockaddr_in address = bind_receiver(SOCK_DGRAM);

	sender = (int)check(libc(socket(AF_INET, SOCK_DGRAM, 0)), "socket");
	check(libc(connect(sender, (struct sockaddr *)&address, sizeof(address))), "connect");
}

static void attach_filter(int program)
{
	if (!sender)
		connect_datagrams();
	check(libc(setsockopt(receiver, SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program))),
	      "SO_ATTACH_BPF");
}

/* The second half goes into a page. Allocating is done here, since its cost varies by process. */
static void cork_datagram(void)
{
	static char half[LINEAR - 8];

	for (int i = 0; i < 2; i++)
		expect(libc(send(sender, half, sizeof(half), MSG_MORE)), sizeof(half), "send");
}

/* The filter drops it, so nothing has to be read. */
static void fire_filter(struct run *run)
{
	TIMED(run)
		expect(sys(SYS_sendto, sender, "", 0, 0, 0, 0), 0, "sendto");
}

const struct hook hook_socket = { BPF_PROG_TYPE_SOCKET_FILTER, attach_filter, cork_datagram,
				  fire_filter };

static void attach_sockops(int program)
{
	static int link;

	if (link) {
		check(bpf_link_update(link, program, NULL), "replacing a cgroup's program");
		return;
	}
	link = bpf_link_create(program, root_cgroup(), BPF_CGROUP_SOCK_OPS, NULL);
	if (link == -EINVAL || link == -EPERM)
		skip("cannot attach a program to the root cgroup: %s", strerror(-link));
	check(link, "attaching to a cgroup");
}

static void new_listener(void)
{
	if (receiver)
		close(receiver);
	trial.block->armed = ntohs(bind_receiver(SOCK_STREAM).sin_port);
}

static void fire_listen(struct run *run)
{
	TIMED(run)
		check(sys(SYS_listen, receiver, 1), "listen");
}

const struct hook hook_sockops = { BPF_PROG_TYPE_SOCK_OPS, attach_sockops, new_listener,
				   fire_listen };

/* Of the events that run a perf_event program, page faults are those that need no interrupt. */
static void attach_to_faults(int program)
{
	struct perf_event_attr faults = { .type = PERF_TYPE_SOFTWARE,
					  .size = sizeof(faults),
					  .config = PERF_COUNT_SW_PAGE_FAULTS,
					  .sample_period = 1 };
	long event = check(sys(SYS_perf_event_open, &faults, 0, -1, -1, 0), "perf_event_open");

	check(libc(ioctl((int)event, PERF_EVENT_IOC_SET_BPF, program)), "PERF_EVENT_IOC_SET_BPF");
	memory = anchored_address();
	check(sys(SYS_mmap, memory, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		  0),
	      "mmap");
}

static void drop_page(void)
{
	check(sys(SYS_madvise, memory, PAGE, MADV_DONTNEED), "madvise");
}

static void fire_fault(struct run *run)
{
	TIMED(run)
		(void)*(volatile char *)memory;
}

const struct hook hook_fault = { BPF_PROG_TYPE_PERF_EVENT, attach_to_faults, drop_page,
				 fire_fault };

/* A datagram on the loopback device arrives below its sender's frames, on a deep stack. */
static void attach_to_arrivals(int program)
{
	int link = bpf_raw_tracepoint_open("netif_receive_skb", program);

	if (link == -ENOENT)
		skip("this kernel has no tracepoint netif_receive_skb");
	check(link, "attaching to netif_receive_skb");
	connect_datagrams();
}

static void fire_arrival(struct run *run)
{
	TIMED(run)
		put_byte(sender);
	get_byte(receiver);
}

const struct hook hook_deep = { .type = BPF_PROG_TYPE_RAW_TRACEPOINT,
				.attach = attach_to_arrivals,
				.fire = fire_arrival };
