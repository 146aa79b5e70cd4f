#include "knobs.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../harness/job.h"
#include "environment.h"
#include "process_knobs.h"
#include "sysfile.h"

enum { VALUE_SIZE = 256 };

static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
static int lifeline = -1;
static pid_t guardian;

static const char *text(const json_t *row, const char *key)
{
	return json_string_value(json_object_get(row, key));
}

static json_t *reading(const char *name)
{
	char value[VALUE_SIZE];

	if (name[0] != '/')
		return json_string(process_knob_read(name));
	sysfile_choice(name, value, sizeof(value));
	return json_text(value);
}

static int write_file(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC), error = 0;

	if (fd < 0 || write(fd, value, strlen(value)) < 0)
		error = errno;
	if (fd >= 0)
		close(fd);
	return error;
}

static void restore(const json_t *rows)
{
	for (size_t i = json_array_size(rows); i--;) {
		const json_t *row = json_array_get(rows, i);
		const char *name = text(row, "name"), *before = text(row, "before");
		json_t *now = reading(name);

		if (name[0] == '/' && *before && strcmp(json_string_value(now), before) != 0 &&
		    write_file(name, before))
			fprintf(stderr, "kerndrift-bench: cannot put back %s. Write %s to it.\n",
				name, before);
		json_decref(now);
	}
}

/* Returns once the knobs are back. Safe in a signal handler. */
static void release(void)
{
	close(lifeline);
	while (waitpid(guardian, NULL, 0) < 0 && errno == EINTR)
		;
}

static void release_and_end(int number)
{
	release();
	raise(number);
}

/* A process of its own puts the knobs back, so that even kill -9 of this one leaves none set. */
static void start_guardian(const json_t *rows)
{
	struct sigaction ending = { .sa_handler = release_and_end, .sa_flags = SA_RESETHAND }, old;
	sigset_t all, usual;
	int ends[2];
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);
	if (pipe2(ends, O_CLOEXEC) || (guardian = fork()) < 0)
		die("cannot start the process that puts knobs back: %s. None was set.",
		    strerror(errno));
	if (!guardian) {
		setsid();
		close(ends[1]);
		while (read(ends[0], &byte, 1) > 0)
			;
		restore(rows);
		_exit(0);
	}
	close(ends[0]);
	lifeline = ends[1];
	atexit(release);
	for (size_t i = 0; i < sizeof(endings) / sizeof(endings[0]); i++)
		if (!sigaction(endings[i], NULL, &old) && old.sa_handler != SIG_IGN)
			sigaction(endings[i], &ending, NULL);
	sigprocmask(SIG_SETMASK, &usual, NULL);
}

static void add_rows(json_t *rows, const char *pattern, json_t *value)
{
	glob_t found;

	/* A name that matches nothing stands for itself, and then proves to be absent. */
	if (glob(pattern, GLOB_NOCHECK, NULL, &found))
		die("cannot look for the knob %s. Check its name.", pattern);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = pattern[0] == '/' ? found.gl_pathv[i] : pattern;

		json_array_append_new(rows, json_pack("{s:s s:o s:O s:o}", "pattern", pattern,
						      "name", json_text(name), "wanted", value,
						      "before", reading(name)));
	}
	globfree(&found);
}

/* Only one short line is remembered. */
static bool can_be_put_back(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char value[VALUE_SIZE];
	ssize_t length = fd < 0 ? -1 : read(fd, value, sizeof(value));

	if (fd >= 0)
		close(fd);
	return length > 1 && length < VALUE_SIZE && !memchr(value, '\n', (size_t)length - 1);
}

static int set(const json_t *row)
{
	const char *name = text(row, "name"), *wanted = text(row, "wanted");

	if (name[0] != '/')
		return process_knob_set(name, wanted);
	if (!strcmp(text(row, "before"), wanted))
		return 0;
	if (access(name, R_OK))
		return errno;
	return can_be_put_back(name) ? write_file(name, wanted) : ENODATA;
}

json_t *knobs_apply(json_t *wanted)
{
	json_t *rows = json_array(), *entry;
	bool machine_wide = false;
	const char *pattern;
	size_t index;

	json_object_foreach(wanted, pattern, entry) {
		if (!json_is_string(entry))
			die("the knob %s has no value. Jobs are written by kerndrift.", pattern);
		machine_wide |= pattern[0] == '/';
		add_rows(rows, pattern, entry);
	}
	if (machine_wide)
		start_guardian(rows);
	json_array_foreach(rows, index, entry) {
		int error = set(entry);

		json_object_set_new(entry, "after", reading(text(entry, "name")));
		json_object_set_new(entry, "error",
				    json_string(error ? strerrorname_np(error) : ""));
	}
	return rows;
}

pid_t knobs_guardian(void)
{
	return guardian;
}
