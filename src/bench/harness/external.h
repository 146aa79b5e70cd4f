/* For benchmarks that run other programs. Any failure of one fails the benchmark. */
#ifndef KERNDRIFT_EXTERNAL_H
#define KERNDRIFT_EXTERNAL_H

#include "../bench.h"

struct process {
	const char *name;
	pid_t pid;
	int log; /* a file of all that it has printed */
	/* What starts its error message, if that is not its last line. */
	const char *error_mark;
};

/* The folder that holds the benchmark's `programs`, each under its base name. */
const char *programs_folder(void);

/* Move into a new, empty folder, which the harness removes. Returns its absolute path. */
const char *enter_scratch_folder(void);
void write_text(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A TCP port on loopback that nothing listens on. */
int free_port(void);
/* Returns a connected socket, or a negative errno. */
int connect_to(int port);

/* Run one of `programs`, which prints where we do, and return its wait status. */
int run_program(char *const *arguments);
/* Start one of `programs` under the name `arguments[0]`, and wait until it listens on `port`. */
void start_server(const char *program, char *const *arguments, int port);
/* Run one of `programs` as a sample, on a second CPU if there is one. Returns what it printed. */
const char *time_client(struct run *run, char *const *arguments);
/* Start one of `programs`, on a second CPU if there is one, and leave it running. */
struct process start_beside(const char *program, char *const *arguments);
/* Fail with its last words if it has ended. */
void check_alive(const struct process *process);
/* End it as Ctrl-C does, and wait. It must exit with status 0. */
void interrupt(const struct process *process);

struct launch {
	const char *path, *folder;
	char *const *arguments, *const *variables;
	int cpu;		  /* negative: any */
	int log;		  /* negative: it prints where we do */
	int output;		  /* in place of `log` as standard output; negative: none */
	unsigned int cpu_seconds; /* a limit, or zero */
};

pid_t spawn(struct launch launch);
int new_log(void);
/* The end of what a process wrote, without the last line breaks. */
char *log_of(const struct process *process);
/* `how` is its wait status. */
_Noreturn void fail_with(const struct process *process, int how, const char *hint);

/* Add a metric of the client's own to the result. The first becomes the primary one. */
void report(enum metric metric, double value);

#endif
