/* --config bpf=FILE.o: each program of the user's object, where its section's name says. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../system/environment.h"
#include "kind.h"

enum { LOG_SIZE = 16 << 20, KERNEL_ENOTSUPP = 524 };
#define DEVICES "/sys/bus/event_source/devices/"

static struct bpf_object *object;
static struct bpf_link *links[MOST_ATTACHED_PROGRAMS];
static size_t link_count;
static json_t *hookless;
static char *verifier_log, first_warning[160];

/* libbpf names the cause first, and then each step that it gave up because of it. */
static int remember_first(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level == LIBBPF_WARN && !first_warning[0]) {
		vsnprintf(first_warning, sizeof(first_warning), format, arguments);
		first_warning[strcspn(first_warning, "\n")] = '\0';
	}
	return 0;
}

static bool starts(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* Without these, libbpf would make probes in tracefs, which outlive a killed process. */
static void need_facility(const char *section)
{
	bool kernel =
		starts(section, "kprobe") || starts(section, "kret") || starts(section, "ksyscall");
	bool user = starts(section, "uprobe") || starts(section, "uretprobe");

	if ((kernel && access(DEVICES "kprobe", F_OK)) || (user && access(DEVICES "uprobe", F_OK)))
		skip("this kernel has no %cprobes, which %s needs", kernel ? 'k' : 'u', section);
}

static void prepare(const struct harness *harness, const json_t *wanted)
{
	/* Only a refusal writes to it, so it takes no memory otherwise. */
	LIBBPF_OPTS(bpf_object_open_opts, options, .kernel_log_size = LOG_SIZE,
		    .kernel_log_buf = verifier_log = calloc(1, LOG_SIZE));
	struct bpf_program *program;
	struct bpf_map *map;
	size_t programs = 0;

	libbpf_set_print(remember_first);
	object = bpf_object__open_file(json_string_value(wanted), &options);
	if (!object)
		fail("libbpf cannot read it (%s). Compile it again with clang -target bpf -g",
		     first_warning[0] ? first_warning : strerror(errno));
	/* A pinned map would stay behind, or be another tool's. */
	bpf_object__for_each_map(map, object)
		bpf_map__set_pin_path(map, NULL);
	bpf_object__for_each_program(program, object) {
		need_facility(bpf_program__section_name(program));
		if (++programs > MOST_ATTACHED_PROGRAMS)
			fail("it has over %d programs. Split it", MOST_ATTACHED_PROGRAMS);
	}
	hookless = json_array();
}

/* The verifier gives its reason just before its statistics. */
static const char *verdict(void)
{
	const char *last = "";

	for (char *rest = verifier_log, *line; (line = strsep(&rest, "\n"));)
		if (*line && !starts(line, "processed ") && !starts(line, "verification time") &&
		    !starts(line, "stack depth"))
			last = line;
	return last;
}

static void load(void)
{
	int error;

	first_warning[0] = '\0';
	error = -bpf_object__load(object);
	if (!error)
		return;
	if (verifier_log && *verifier_log) {
		dprintf(STDERR_FILENO, "%s\n", verifier_log);
		fail("the verifier refuses it: %.120s. Correct the program; the boot's console log "
		     "has the rest",
		     verdict());
	}
	/* A function or type that the kernel's BTF does not have, or no BTF at all. */
	if (error == ESRCH)
		skip("this kernel lacks what it attaches to (%s)", first_warning);
	fail("it does not load: %s (%s). Correct the object", strerror(error), first_warning);
}

static void attach(void)
{
	struct bpf_program *program;

	load();
	bpf_object__for_each_program(program, object) {
		const char *section = bpf_program__section_name(program);
		struct bpf_link *link;

		if (!bpf_program__autoload(program))
			continue;
		first_warning[0] = '\0';
		link = bpf_program__attach(program);
		if (link)
			links[link_count++] = link;
		/* libbpf is silent about a section that names no place, such as a tail call's. */
		else if (errno == EOPNOTSUPP && !first_warning[0])
			json_array_append_new(hookless, json_text(section));
		else if (errno == ENOENT || errno == ESRCH || errno == EOPNOTSUPP ||
			 errno == KERNEL_ENOTSUPP || errno == EADDRNOTAVAIL)
			skip("this kernel or machine has no hook %s (%s)", section,
			     strerror(errno));
		else
			fail("cannot attach %s: %s. Check the section's name", section,
			     strerror(errno));
	}
}

static uint32_t attached(const struct harness *harness, json_t *report)
{
	if (!link_count)
		fail("none of its programs says where to attach. Name a hook in the section, as "
		     "SEC(\"kprobe/vfs_read\")");
	json_object_update_new(report, json_pack("{s:I s:I s:o}", "probes", (json_int_t)link_count,
						 "refused", (json_int_t)json_array_size(hookless),
						 "refused_names", hookless));
	return 0;
}

static void detach(void)
{
	while (link_count)
		bpf_link__destroy(links[--link_count]);
	bpf_object__close(object);
}

const struct attach_kind attach_object = {
	.key = "object",
	.prepare = prepare,
	.attach = attach,
	.attached = attached,
	.detach = detach,
};
