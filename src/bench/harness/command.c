/* The benchmark behind every command that a plan names. It is in no set, and so is not listed. */
#include "command.h"

#include <fnmatch.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "external.h"
#include "output.h"
#include "registry.h"

#define REMEDY ". Name what it calls or reads with --file"
enum {
	SPARE_WORDS = 32,
	/* An emulator needs over half a minute for a second of the guest's, and runs it five times.
	 */
	TIMEOUT_PER_CPU_SECOND = 200,
};

char **command_words(bool variables)
{
	struct program *program = &measurement->program;
	unsigned int skipped = variables * program->arguments;
	unsigned int count = variables ? program->variables : program->arguments;
	char **words = (char **)touched_memory((count + SPARE_WORDS) * (long)sizeof(char *));
	char *string = program->strings;

	for (unsigned int i = 0; i < skipped + count; i++, string += strlen(string) + 1)
		if (i >= skipped)
			words[i - skipped] = string;
	return words;
}

/* A shell carries on without a tool, and would be measured doing less than it should. */
static void check_nothing_was_lacking(char *log)
{
	for (char *line; (line = strsep(&log, "\n"));)
		if (!fnmatch("*: *: not found", line, 0) || strstr(line, ": command not found"))
			fail("%.180s" REMEDY, line);
}

/* The first run only warms up, so keeping its output and limiting it change no figure. */
void run_command(struct run *timed, char *const *variables)
{
	static char **arguments;
	struct program *program = &measurement->program;
	struct process command = { basename(program->strings), .log = new_log() };
	struct launch launch = { program->strings, program->folder,    .variables = variables,
				 .cpu = -1,	   .log = command.log, .output = -1 };
	int how;

	if (!arguments || (program->prints_figures && measurement->run.clock != CLOCK_KIND_ICOUNT))
		launch.output = output_begin();
	if (!arguments) {
		launch.cpu_seconds =
			(unsigned int)ceil(measurement->budget / TIMEOUT_PER_CPU_SECOND);
		arguments = command_words(false);
	}
	launch.arguments = arguments;
	if (timed)
		sample_start(timed);
	check(libc(waitpid(spawn(launch), &how, 0)), "waitpid");
	if (timed)
		timed->stop = sample_stop(timed);
	if (launch.output >= 0)
		output_end(launch.output, log_of(&command));
	if (launch.cpu_seconds && WIFSIGNALED(how) && WTERMSIG(how) == SIGXCPU)
		fail("%.60s had not ended after %u billion instructions. Give it less work, or raise --timeout",
		     command.name, launch.cpu_seconds);
	if (how)
		fail_with(&command, how, program->carried ? REMEDY : "");
	if (program->carried)
		check_nothing_was_lacking(log_of(&command));
	close(command.log);
}

static void time_command(struct run *run)
{
	static char **variables;

	if (!variables)
		variables = command_words(true);
	run_command(run, variables);
}

const struct benchmark command_benchmark = {
	.name = "command",
	.set = "",
	.summary = "A command of the plan's",
	.revision = 2,
	.external = true,
	.samples = 5,
	.count_samples = 320, /* at most; see counting.h */
	.seconds = 600,
	.sample = time_command,
};
