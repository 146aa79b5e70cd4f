/*
 * PID 1 of a guest: mount, run /job.json, pass its output to the host, and end the machine.
 * If there is a file /pause, it first has QEMU pause the guest, and then fetches the job from it.
 * Without a job, it passes on the kernel's functions or, if there is a file /data, its variables.
 */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/io.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* QEMU's debug console. It needs no driver and raises no interrupt to land in a sample. */
#define RESULT_PORT 0xe9
/* See docs/specs/pvpanic.rst and fw_cfg.rst in QEMU. */
enum { PAUSE_PORT = 0x505, SELECTOR_PORT = 0x510, DATA_PORT = 0x511, FILE_DIRECTORY = 0x19 };

static int serial = -1;

static _Noreturn void finish(const char *failed_step)
{
	if (failed_step)
		dprintf(STDERR_FILENO, "kerndrift-init: cannot %s: %s\n", failed_step,
			strerror(errno));
	tcdrain(STDERR_FILENO);
	/* QEMU runs with -no-reboot. Unlike a power-off, a restart needs no ACPI. */
	reboot(RB_AUTOBOOT);
	_exit(1);
}

static void mount_at(const char *type, const char *where, const char *options, bool needed)
{
	mkdir(where, 0755);
	if (mount(type, where, type, 0, options) && needed)
		finish("mount /proc (is CONFIG_PROC_FS set?)");
}

static void raise_loopback(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (fd < 0)
		return;
	ioctl(fd, SIOCSIFFLAGS, &request);
	close(fd);
}

/* A kernel that refuses port access, as under lockdown, still has the second serial port. */
static void open_channel(void)
{
	struct termios mode;

	if (!ioperm(RESULT_PORT, 1, 1))
		return;
	mknod("/dev/ttyS1", S_IFCHR | 0600, makedev(4, 65));
	serial = open("/dev/ttyS1", O_WRONLY | O_NOCTTY);
	if (serial < 0 || tcgetattr(serial, &mode))
		finish("reach the host (set CONFIG_X86_IOPL_IOPERM)");
	cfmakeraw(&mode);
	tcsetattr(serial, TCSANOW, &mode);
}

static void send_to_host(const char *bytes, size_t length)
{
	if (serial < 0)
		outsb(RESULT_PORT, bytes, length);
	else if (write(serial, bytes, length) != (ssize_t)length || tcdrain(serial))
		finish("write to the second serial port");
}

static void relay(int from)
{
	static char chunk[65536];
	ssize_t length;

	/* Asleep in read, it would hold the only return probe that an older kernel has for it. */
	while (poll(&(struct pollfd){ from, POLLIN, 0 }, 1, -1) > 0 &&
	       (length = read(from, chunk, sizeof(chunk))) > 0)
		send_to_host(chunk, (size_t)length);
}

enum { SHARED = 8, TYPE = 17, NAME = 19 };

/* The channel is slow, so they go without the "ffffffff" that starts each line. */
static void send_function(const char *line)
{
	if (strspn(line, "f") >= SHARED && strchr("tTwW", line[TYPE]) &&
	    strncmp(line + NAME, "__pfx_", 6) != 0)
		send_to_host(line + SHARED, strlen(line + SHARED));
}

/* Some kernels' data section is executable, so that its symbols pass for functions. */
static void send_variable(const char *line)
{
	static const char *const unwritten[] = { "__func__", "__ks", "__pfx_" };
	static bool past_text;
	bool wanted = past_text || !strchr("tTwW", line[TYPE]);

	past_text |= !strcmp(line + NAME, "_etext\n");
	for (size_t i = 0; i < sizeof(unwritten) / sizeof(unwritten[0]); i++)
		wanted &= strncmp(line + NAME, unwritten[i], strlen(unwritten[i])) != 0;
	if (wanted)
		send_to_host(line, strlen(line));
}

static void send_symbols(void (*send)(const char *line))
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (symbols && fgets(line, sizeof(line), symbols))
		if (strlen(line) > NAME)
			send(line);
	send_to_host("end\n", 4);
}

static void read_data(void *to, size_t length)
{
	for (unsigned char *at = to; length--;)
		*at++ = inb(DATA_PORT);
}

static bool copy_job(uint16_t selector, uint32_t size)
{
	FILE *job = fopen("/job.json", "we");

	outw(selector, SELECTOR_PORT);
	while (job && size--)
		fputc(inb(DATA_PORT), job);
	return job && !fclose(job);
}

static bool fetch_job(void)
{
	struct {
		uint32_t size;
		uint16_t selector, reserved;
		char name[56];
	} file = { 0 };
	uint32_t files = 0;

	outw(FILE_DIRECTORY, SELECTOR_PORT);
	read_data(&files, sizeof(files));
	for (files = be32toh(files); files; files--) {
		read_data(&file, sizeof(file));
		if (!strcmp(file.name, "opt/kerndrift/job"))
			return copy_job(be16toh(file.selector), be32toh(file.size));
	}
	return false;
}

static sigjmp_buf after_pause;

static void leave_pause(int number)
{
	siglongjmp(after_pause, number);
}

/*
 * While QEMU stops the guest, its main thread may take the CPU for idle and move the clock on to
 * the next timer, or not, by a race on the host. So the guest spins on one instruction until an
 * alarm: either way each interrupt comes at the same time and finds the same registers.
 */
static bool pause_until_alarm(suseconds_t microseconds)
{
	if (sigsetjmp(after_pause, 1))
		return true;
	if (setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = microseconds }, NULL))
		return false;
	__asm__ volatile("outb %b0, %w1; 1: jmp 1b" : : "a"(1), "d"(PAUSE_PORT) : "memory");
	__builtin_unreachable();
}

static bool pause_and_fetch_job(void)
{
	if (ioperm(PAUSE_PORT, DATA_PORT - PAUSE_PORT + 1, 1))
		return false;
	signal(SIGALRM, leave_pause);
	/* In a slow kernel the alarm may come before the pause. */
	for (suseconds_t microseconds = 100; microseconds <= 10000; microseconds *= 10) {
		/* All CPUs go idle, which ends the others' work and restarts QEMU's turns. */
		usleep(1000);
		if (!pause_until_alarm(microseconds))
			return false;
		usleep(1000);
		if (fetch_job())
			return true;
	}
	return false;
}

/* In a child, so that the benchmarks inherit no access to ports. */
static void await_job(void)
{
	pid_t child = fork();
	int how = 0;

	if (!child)
		_exit(!pause_and_fetch_job());
	if (child < 0 || waitpid(child, &how, 0) < 0 || how)
		finish("pause");
}

static int start_job(void)
{
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0)
		finish("start the benchmarks");
	if (!child) {
		dup2(ends[1], STDOUT_FILENO);
		execl("/kerndrift-bench", "kerndrift-bench", "--job", "/job.json", NULL);
		finish("execute /kerndrift-bench");
	}
	close(ends[1]);
	return ends[0];
}

int main(void)
{
	struct rlimit descriptors = { 1024, 1 << 20 };
	int output;

	if (getpid() != 1) {
		fputs("kerndrift-init is the first process of a guest. Run kerndrift instead.\n",
		      stderr);
		return 2;
	}
	mount_at("proc", "/proc", NULL, true);
	mount_at("sysfs", "/sys", NULL, false);
	mount_at("debugfs", "/sys/kernel/debug", NULL, false);
	mount_at("tracefs", "/sys/kernel/tracing", NULL, false);
	/* Not on /tmp, where it would hide the files of a command that lives there. */
	mount_at("tmpfs", "/scratch", "size=90%", false);
	mknod("/dev/null", S_IFCHR | 0666, makedev(1, 3));
	mknod("/dev/zero", S_IFCHR | 0666, makedev(1, 5));
	raise_loopback();
	setrlimit(RLIMIT_NOFILE, &descriptors);

	if (!access("/pause", F_OK))
		await_job();
	if (access("/job.json", F_OK)) {
		open_channel();
		send_symbols(access("/data", F_OK) ? send_function : send_variable);
		finish(NULL);
	}
	output = start_job();
	/*
	 * Only after the fork: port access is inherited, and slows every context switch. With
	 * real-time priority a frame is gone before the next benchmark starts.
	 */
	open_channel();
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });
	relay(output);
	finish(NULL);
}
