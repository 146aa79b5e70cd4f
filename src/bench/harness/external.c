#include "external.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"

enum { MOST_WORDS = 256, RETRY_MS = 20 };

static struct process server;

const char *programs_folder(void)
{
	if (!measurement->program.folder[0])
		skip("needs programs from Debian's packages; use kerndrift run, which fetches them");
	return measurement->program.folder;
}

const char *enter_scratch_folder(void)
{
	static char path[PATH_MAX];

	programs_folder();
	/* A server that is started as root reads its pages as nobody. */
	umask(022);
	check(libc(mkdir(measurement->scratch_name, 0755)), "creating a scratch folder");
	check(libc(chdir(measurement->scratch_name)), "chdir");
	if (!getcwd(path, sizeof(path)))
		fail("getcwd: %s", strerror(errno));
	return path;
}

void write_text(const char *path, const char *format, ...)
{
	int fd = (int)check(libc(open(path, O_WRONLY | O_CREAT | O_EXCL, 0644)), path);
	va_list arguments;

	va_start(arguments, format);
	check(libc(vdprintf(fd, format, arguments)), path);
	va_end(arguments);
	close(fd);
}

static struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons((uint16_t)port),
				     .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

static int tcp_socket(void)
{
	return (int)check(sys(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "TCP socket");
}

int free_port(void)
{
	struct sockaddr_in address = loopback(0);
	socklen_t length = sizeof(address);
	int fd = tcp_socket();

	check(sys(SYS_bind, fd, &address, length), "bind to loopback");
	check(sys(SYS_getsockname, fd, &address, &length), "getsockname");
	close(fd);
	return ntohs(address.sin_port);
}

int connect_to(int port)
{
	struct sockaddr_in address = loopback(port);
	int fd = tcp_socket();
	long error = sys(SYS_connect, fd, &address, sizeof(address));

	if (error)
		close(fd);
	return error ? (int)error : fd;
}

int new_log(void)
{
	return (int)check(libc(memfd_create("output", MFD_CLOEXEC)), "memfd_create");
}

char *log_of(const struct process *process)
{
	static char text[8192];
	off_t size = lseek(process->log, 0, SEEK_END), room = sizeof(text) - 1;
	long length =
		check(libc(pread(process->log, text, (size_t)room, size > room ? size - room : 0)),
		      "read");

	while (length && strchr("\r\n", text[length - 1]))
		length--;
	text[length] = '\0';
	return text;
}

void fail_with(const struct process *process, int how, const char *hint)
{
	char *log = log_of(process), *last = strrchr(log, '\n');
	char *words = process->error_mark ? strstr(log, process->error_mark) : NULL;

	dprintf(STDERR_FILENO, "%s\n", log);
	if (!words)
		words = last ? last + 1 : log;
	words[strcspn(words, "\n")] = '\0';
	if (WIFSIGNALED(how))
		fail("%s was killed by signal %d (%s)", process->name, WTERMSIG(how),
		     strsignal(WTERMSIG(how)));
	fail("%.60s exited with status %d%s%.110s%s", process->name, WEXITSTATUS(how),
	     *words ? ": " : "", words, hint);
}

static int execute(void *argument)
{
	const struct launch *launch = argument;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	if (launch->log >= 0) {
		int nothing = (int)check(libc(open("/dev/null", O_RDWR | O_CLOEXEC)),
					 "opening /dev/null");

		dup2(nothing, STDIN_FILENO);
		dup2(launch->output < 0 ? nothing : launch->output, STDOUT_FILENO);
		dup2(launch->log, STDERR_FILENO);
	}
	if (launch->cpu_seconds)
		setrlimit(RLIMIT_CPU,
			  &(struct rlimit){ launch->cpu_seconds, launch->cpu_seconds + 1 });
	if (launch->cpu >= 0)
		pin_to(launch->cpu);
	if (launch->folder && chdir(launch->folder))
		fail("cannot enter %.150s: %s", launch->folder, strerror(errno));
	execve(launch->path, launch->arguments, launch->variables);
	fail("cannot execute %.150s: %s", launch->path, strerror(errno));
}

/* As by vfork. A fork would copy our own page tables, and so measure the size of this binary. */
pid_t spawn(struct launch launch)
{
	_Alignas(16) char stack[8 * PAGE];

	return (pid_t)check(libc(clone(execute, stack + sizeof(stack),
				       CLONE_VM | CLONE_VFORK | SIGCHLD, &launch)),
			    "clone");
}

/* Through their own loader and libraries, so that userspace is the same on every machine. */
static void start(struct process *process, const char *program, char *const *arguments, int cpu)
{
	char loader[PATH_MAX], path[PATH_MAX], *folder = (char *)programs_folder();
	char *line[MOST_WORDS] = { loader, "--inhibit-cache", "--library-path",
				   folder, "--argv0",	      arguments[0],
				   path };

	for (int i = 1; arguments[i]; i++)
		line[6 + i] = arguments[i];
	snprintf(loader, sizeof(loader), "%s/" LOADER, folder);
	snprintf(path, sizeof(path), "%s/%s", folder, program);
	process->pid = spawn(
		(struct launch){ loader, NULL, line, environ, cpu, process->log, process->log, 0 });
}

int run_program(char *const *arguments)
{
	struct process process = { .log = -1 };
	int how;

	start(&process, arguments[0], arguments, -1);
	check(libc(waitpid(process.pid, &how, 0)), "waitpid");
	return how;
}

struct process start_beside(const char *program, char *const *arguments)
{
	struct process process = { arguments[0], .log = new_log() };

	/* A background job inherits this as ignored, and interrupt() would wait for ever. */
	signal(SIGINT, SIG_DFL);
	start(&process, program, arguments,
	      measurement->other_cpu < 0 ? measurement->cpu : measurement->other_cpu);
	return process;
}

void check_alive(const struct process *process)
{
	int how;

	if (waitpid(process->pid, &how, WNOHANG) > 0)
		fail_with(process, how, "");
}

void interrupt(const struct process *process)
{
	int how;

	check_alive(process);
	check(libc(kill(process->pid, SIGINT)), "kill");
	check(libc(waitpid(process->pid, &how, 0)), "waitpid");
	if (how)
		fail_with(process, how, "");
}

void start_server(const char *program, char *const *arguments, int port)
{
	int fd;

	server = (struct process){ arguments[0], .log = new_log() };
	start(&server, program, arguments, measurement->cpu);
	while ((fd = connect_to(port)) < 0) {
		check_alive(&server);
		poll(NULL, 0, RETRY_MS);
	}
	close(fd);
}

static int end_sample(struct run *run, const struct process *process)
{
	int how;

	check(libc(waitpid(process->pid, &how, 0)), "waitpid");
	run->stop = sample_stop(run);
	return how;
}

const char *time_client(struct run *run, char *const *arguments)
{
	struct process client = { arguments[0], .log = new_log() };
	int how;

	sample_start(run);
	start(&client, arguments[0], arguments,
	      measurement->other_cpu < 0 ? measurement->cpu : measurement->other_cpu);
	how = end_sample(run, &client);
	check_alive(&server);
	if (how)
		fail_with(&client, how, "");
	return log_of(&client);
}

void report(enum metric metric, double value)
{
	struct reported *entry = measurement->reported;

	if (!isfinite(value) || value <= 0)
		fail("the client measured no throughput or latency; give it more requests");
	while (entry->samples && entry->metric != metric)
		if (++entry == measurement->reported + MOST_REPORTED)
			fail("more than %d metrics were reported", MOST_REPORTED);
	entry->metric = metric;
	entry->sum += value;
	entry->samples++;
}
