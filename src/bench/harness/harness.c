#include "harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../bpf/attach/attachment.h"
#include "../system/knobs.h"
#include "../system/sysfile.h"
#include "output.h"
#include "registry.h"
#include "tracing.h"

#define BULK_PAGES 100

/* Prefer tmpfs: guests use it, and no write-back competes with the samples. */
static const char *default_dir(const struct job *job)
{
	const char *tmpdir = getenv("TMPDIR");
	struct statvfs shm;
	long needed = 0;

	for (size_t i = 0; i < job->task_count; i++) {
		const struct task *task = &job->tasks[i];
		/* At most half of what a benchmark declares is file. */
		long bytes = task->size * task->benchmark->memory_per_size / 2;

		needed = bytes > needed ? bytes : needed;
	}
	if (!access("/dev/shm", W_OK) && !statvfs("/dev/shm", &shm) &&
	    shm.f_bavail * shm.f_frsize > (unsigned long)needed)
		return "/dev/shm";
	return tmpdir && *tmpdir ? tmpdir : "/tmp";
}

struct harness harness_prepare(const struct job *job)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct harness harness = { .job = job, .dir = job->dir ? job->dir : default_dir(job) };

	harness.cpus = choose_cpus(job->cpu);
	harness.dir_fd = open(harness.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (harness.dir_fd < 0 || access(harness.dir, W_OK))
		die("cannot use %s for scratch files: %s. Choose another folder with --dir.",
		    harness.dir, strerror(errno));
	harness.knobs = knobs_apply(job->knobs);
	harness.clock = clock_measure(job->clock);

	settle(harness.clock.kind, SETTLE_AFTER_BOOT);

	/* Orphaned partners come to us, so that we can wait until they are gone. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&harness.waited);
	sigaddset(&harness.waited, SIGCHLD);
	for (size_t i = 0; i < sizeof(endings) / sizeof(endings[0]); i++) {
		struct sigaction action;

		/* Under nohup, an ignored signal stays ignored. */
		if (!sigaction(endings[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&harness.waited, endings[i]);
	}
	sigprocmask(SIG_BLOCK, NULL, &harness.original_mask);
	attachment_begin(&harness);
	tracing_begin(&harness);
	return harness;
}

static size_t measurement_size(unsigned int count)
{
	return sizeof(struct measurement) + count * sizeof(uint64_t);
}

void measurement_release(struct measurement *finished)
{
	munmap(finished, measurement_size(finished->room));
}

static int unnamed_file(const struct harness *harness)
{
	int fd = memfd_create("kerndrift", MFD_CLOEXEC);

	return fd >= 0 ? fd : openat(harness->dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
}

/* Each sample of a larger size is more work to emulate, and holds rare costs more often. */
static unsigned int usual_count_samples(const struct task *task)
{
	enum { FEWEST = 16, SAME_UP_TO_BYTES = 32 * PAGE };
	const struct benchmark *benchmark = task->benchmark;
	double bytes = (double)benchmark->memory_per_size;
	double usual = fmax(SAME_UP_TO_BYTES, bytes * (double)usual_size(benchmark));
	double fewer = benchmark->count_samples * usual / fmax(usual, bytes * (double)task->size);

	return (unsigned int)fmin(benchmark->count_samples, fmax(FEWEST, fewer));
}

static struct measurement *new_measurement(const struct harness *harness, const struct task *task,
					   int fd)
{
	const struct benchmark *benchmark = task->benchmark;
	bool counting = harness->clock.kind == CLOCK_KIND_ICOUNT;
	unsigned int count = task->samples;
	struct measurement *made = MAP_FAILED;

	if (!count)
		count = counting ? usual_count_samples(task) : benchmark->samples;
	if (counting && benchmark->form)
		count *= task->workers;
	if (fd >= 0 && !ftruncate(fd, (off_t)measurement_size(count)))
		made = mmap(NULL, measurement_size(count), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			    0);
	if (made == MAP_FAILED)
		die("cannot hold %u samples of %s: %s. Ask for fewer, or raise the limit.", count,
		    benchmark->name, strerror(errno));

	snprintf(made->benchmark, sizeof(made->benchmark), "%s", benchmark->name);
	snprintf(made->name, sizeof(made->name), "%s", task->label);
	/* Of fixed length, because the time to look a name up depends on that. */
	snprintf(made->scratch_name, sizeof(made->scratch_name), "kerndrift-%08x-%08x", getpid(),
		 counting ? 0 : (unsigned int)monotonic_ns());
	made->run.size = task->size ? task->size : benchmark->implied_size;
	made->run.batch = clock_batch(&harness->clock, benchmark->shortest_ns);
	made->run.clock = harness->clock.kind;
	made->cpu = harness->cpus.cpu;
	made->other_cpu = harness->cpus.other_cpu;
	made->pmu_type = harness->cpus.pmu_type;
	made->room = made->count = count;
	made->wants_counters = harness->job->counters && !counting && !task->workers;
	made->workers.count = task->workers;
	made->workers.ticks_per_unit = harness->clock.ticks_per_unit;
	for (size_t i = 0; i < task->workers; i++)
		made->workers.cpus[i] =
			(uint16_t)json_integer_value(json_array_get(harness->cpus.placement, i));
	/* A sample warms no cache under emulation, but it does allocate what later ones reuse. */
	made->warmup = counting ? count / 8 + 1 : count / 10 + 1;
	if (task->program)
		made->program = *task->program;
	if (benchmark->external) {
		made->run.batch = benchmark->size ? (unsigned int)task->size : 1;
		/* The counters follow one thread, which here only waits. */
		made->wants_counters = false;
		/* A server's first few requests are lost among the thousands of a sample. */
		made->warmup = !benchmark->size;
	}
	if (counting && made->program.arguments && !task->samples)
		made->budget =
			harness->job->timeout > 0 ? harness->job->timeout : seconds_of(benchmark);
	tracing_admit(made);
	return made;
}

/*
 * A new image with no environment and no inherited descriptors, so that what a fork copies, or
 * which descriptor a socket gets, depends neither on the caller nor on earlier benchmarks.
 */
static _Noreturn void become_child(const struct harness *harness, struct measurement *shared,
				   int fd, int output, pid_t parent)
{
	char *arguments[] = { "kerndrift-bench", CHILD_FLAG, NULL }, *no_environment[] = { NULL };
	bool compiled = shared->program.kind == PROGRAM_COMPILED;
	char binary[PATH_MAX] = "/proc/self/exe";
	sigset_t none;

	if (compiled)
		snprintf(binary, sizeof(binary), "%s/program", shared->program.folder);
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(1);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (!fchdir(harness->dir_fd) && dup2(fd, MEASUREMENT_FD) >= 0 &&
	    !fcntl(MEASUREMENT_FD, F_SETFD, 0)) {
		closefrom(1 + (output < 0 ? MEASUREMENT_FD : dup2(output, OUTPUT_FD)));
		/* The frames go to standard output, and nothing else may. */
		if (compiled)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		execve(binary, arguments, no_environment);
	}
	snprintf(shared->reason, sizeof(shared->reason), "cannot execute %.150s: %s%s", binary,
		 strerror(errno), compiled ? "" : ". Is /proc mounted?");
	shared->status = STATUS_FAILED;
	_exit(1);
}

static double timeout_of(const struct job *job, const struct task *task,
			 const struct measurement *asked)
{
	const struct benchmark *benchmark = task->benchmark;
	double larger =
		usual_size(benchmark) ? (double)task->size / (double)usual_size(benchmark) : 1;

	if (job->timeout > 0)
		return job->timeout;
	if (asked->budget > 0)
		return asked->budget;
	return seconds_of(benchmark) * fmax(1, (double)asked->count / benchmark->samples) *
	       fmax(1, larger);
}

/* Returns SIGCHLD once the child has ended, 0 at the time-out, or the signal that interrupted. */
static int wait_for(const struct harness *harness, pid_t child, double timeout)
{
	uint64_t deadline = monotonic_ns() + (uint64_t)(timeout * 1e9), now;

	while ((now = monotonic_ns()) < deadline) {
		struct timespec left = { (time_t)((deadline - now) / 1000000000),
					 (long)((deadline - now) % 1000000000) };
		int caught = sigtimedwait(&harness->waited, NULL, &left);
		siginfo_t ended = { 0 };

		if (caught > 0 && caught != SIGCHLD)
			return caught;
		/* WNOWAIT keeps the process group's number ours until we have killed the group. */
		if (!waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) &&
		    ended.si_pid)
			return SIGCHLD;
	}
	return 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
	remove(path);
	return 0;
}

static void remove_scratch(const struct harness *harness, const char *name)
{
	char path[PATH_MAX];

	if (!unlinkat(harness->dir_fd, name, 0) || errno != EISDIR)
		return;
	snprintf(path, sizeof(path), "%s/%s", harness->dir, name);
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* A command's daemons have left its process group, but as orphans they have come to us. */
static void end_strays(void)
{
	bool found = true;

	while (found) {
		char children[4096], *at = children;
		pid_t stray;

		found = false;
		sysfile_read("/proc/thread-self/children", children, sizeof(children));
		/* A number without its space was cut short, and would be another process's. */
		while ((stray = (pid_t)strtol(at, &at, 10)) > 0 && *at == ' ')
			if (stray != knobs_guardian() && stray != attachment_holder() &&
			    !kill(stray, SIGKILL))
				found = waitpid(stray, NULL, __WALL) > 0;
	}
}

static void supervise(const struct harness *harness, struct measurement *shared, int fd,
		      double timeout)
{
	pid_t parent = getpid(), child;
	int event, how = 0, output = shared->program.arguments ? output_open() : -1;

	sigprocmask(SIG_BLOCK, &harness->waited, NULL);
	child = fork();
	if (child == 0)
		become_child(harness, shared, fd, output, parent);
	if (child < 0) {
		shared->status = STATUS_FAILED;
		snprintf(shared->reason, sizeof(shared->reason), "fork: %s", strerror(errno));
		return;
	}
	setpgid(child, child);
	/* Waiting for deferred work takes a guest's time, and none of the user's. */
	event = wait_for(harness, child,
			 timeout +
				 (shared->run.clock == CLOCK_KIND_ICOUNT) * SETTLE_DEFERRED / 1e3);
	kill(-child, SIGKILL);
	waitpid(child, &how, 0);
	while (waitpid(-child, NULL, __WALL) > 0)
		;
	if (shared->program.arguments)
		end_strays();
	if (output >= 0)
		shared->outputs = output_close(output);
	remove_scratch(harness, shared->scratch_name);
	if (event && event != SIGCHLD)
		raise(event); /* delivered when the caller unblocks it */

	if (shared->status != STATUS_RUNNING)
		return;
	shared->status = event ? STATUS_FAILED : STATUS_TIMED_OUT;
	if (!event)
		snprintf(shared->reason, sizeof(shared->reason),
			 "not finished after %g s; raise --timeout if it is only slow", timeout);
	else if (WIFSIGNALED(how))
		snprintf(shared->reason, sizeof(shared->reason), "killed by signal %d (%s)",
			 WTERMSIG(how), strsignal(WTERMSIG(how)));
	else
		snprintf(shared->reason, sizeof(shared->reason), "exited early with status %d",
			 WEXITSTATUS(how));
}

static double megabytes_here(void)
{
	struct sysinfo system;

	return sysinfo(&system) ? INFINITY : (double)system.totalram * system.mem_unit / (1 << 20);
}

struct measurement *harness_run(const struct harness *harness, const struct task *task)
{
	int fd = unnamed_file(harness);
	struct measurement *shared = new_measurement(harness, task, fd);
	size_t cpus = json_array_size(harness->cpus.placement);
	double megabytes =
		(double)task->size * (double)task->benchmark->memory_per_size / (1 << 20);

	MARK(MARK_BENCHMARK);
	if (task->skipped) {
		shared->status = STATUS_SKIPPED;
		snprintf(shared->reason, sizeof(shared->reason), "%s", task->skipped);
	} else if (task->benchmark->two_cpus && harness->cpus.other_cpu < 0) {
		shared->status = STATUS_SKIPPED;
		snprintf(shared->reason, sizeof(shared->reason), "needs two CPUs");
	} else if (task->workers > cpus) {
		shared->status = STATUS_SKIPPED;
		snprintf(shared->reason, sizeof(shared->reason),
			 "%u workers need a CPU each, and only %zu can be used", task->workers,
			 cpus);
	} else if (megabytes > megabytes_here()) {
		shared->status = STATUS_FAILED;
		snprintf(
			shared->reason, sizeof(shared->reason),
			"size %ld needs %.0f MB of memory, and there are %.0f. Choose a smaller --size%s",
			task->size, megabytes, megabytes_here(),
			harness->job->phrases ? ", or a guest with more --memory" : "");
	} else if (attachment_admits(shared)) {
		bool bulky = task->benchmark->frees_pages && task->size > BULK_PAGES;

		settle(harness->clock.kind, bulky ? SETTLE_PAGE_LISTS : SETTLE_HOOKS);
		/* Only a driver that has booted this kernel asks for its log. */
		if (harness->clock.kind == CLOCK_KIND_ICOUNT && harness->job->phrases)
			empty_page_lists();
		supervise(harness, shared, fd, timeout_of(harness->job, task, shared));
		sigprocmask(SIG_SETMASK, &harness->original_mask, NULL);
	}
	MARK(MARK_DONE);
	close(fd);
	return shared;
}
