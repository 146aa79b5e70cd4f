#include "hooks.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../bench.h"
#include "../../system/environment.h"
#include "../../system/sysfile.h"

#define FS "{fs}"

/* These run where RCU is not watching, or on the way into every BPF program. */
static const char *const unsafe[] = {
	"arch_cpu_idle*",
	"acpi_idle_*",
	"acpi_safe_halt",
	"acpi_processor_ffh_cstate_enter",
	"amd_e400_idle",
	"default_idle*",
	"rcu_*",
	"bpf_dispatcher_*",
	"migrate_*able",
	"preempt_count_*",
	"__ftrace_invalid_address__*",
};

static const char *in_tracefs(const char *name)
{
	static char path[PATH_MAX];
	bool own_mount = !access("/sys/kernel/tracing/events", F_OK);

	snprintf(path, sizeof(path), "/sys/kernel/%stracing/%s", own_mount ? "" : "debug/", name);
	return path;
}

/* Returns {pattern: whether it has matched}. */
static json_t *spelled_out(const json_t *patterns, const char *filesystem)
{
	static const char *const prefixes[][2] = {
		{ "tmpfs", "shmem" }, { "ramfs", "ramfs" }, { "ext4", "ext4" },
		{ "xfs", "xfs" },     { "btrfs", "btrfs" }, { "f2fs", "f2fs" },
		{ "nfs", "nfs" },     { "overlay", "ovl" },
	};
	json_t *all = json_object(), *entry;
	const char *prefix = NULL;
	size_t index;

	for (size_t i = 0; i < sizeof(prefixes) / sizeof(prefixes[0]); i++)
		if (!strcmp(filesystem, prefixes[i][0]))
			prefix = prefixes[i][1];
	json_array_foreach(patterns, index, entry) {
		const char *pattern = json_is_string(entry) ? json_string_value(entry) : "";
		bool of_fs = !strncmp(pattern, FS, strlen(FS));
		char whole[256];

		if (of_fs && !prefix)
			skip("the functions of the file system under test (%s) are not known",
			     filesystem);
		snprintf(whole, sizeof(whole), "%s%s", of_fs ? prefix : "",
			 pattern + (of_fs ? strlen(FS) : 0));
		json_object_set_new(all, whole, json_false());
	}
	return all;
}

static bool matches(json_t *patterns, const char *name)
{
	bool found = false;

	for (void *at = json_object_iter(patterns); at; at = json_object_iter_next(patterns, at))
		if (!fnmatch(json_object_iter_key(at), name, 0)) {
			json_object_iter_set_new(patterns, at, json_true());
			found = true;
		}
	return found;
}

/* A line is a name, which " [MODULE]" may follow. */
static struct hooks read_list(FILE *list, json_t *patterns, json_t *unmatched)
{
	json_t *seen = json_object(), *matched;
	struct hooks found = { 0 };
	const char *pattern;
	char line[1024];

	while (fgets(line, sizeof(line), list)) {
		char *name = line;

		name[strcspn(name, " \n")] = '\0';
		/* Of several functions with one name, the name alone reaches only the first. */
		if (!matches(patterns, name) || json_object_get(seen, name))
			continue;
		json_object_set_new(seen, name, json_true());
		found.all = reallocarray(found.all, found.count + 1, sizeof(*found.all));
		if (!found.all || !(name = strdup(name)))
			fail("out of memory");
		found.all[found.count++] = (struct hook){ name, 0, false };
	}
	fclose(list);
	json_object_foreach(patterns, pattern, matched)
		if (json_is_false(matched))
			json_array_append_new(unmatched, json_text(pattern));
	json_decref(seen);
	json_decref(patterns);
	return found;
}

static FILE *open_list(const char *name, const char *option)
{
	FILE *list = fopen(in_tracefs(name), "re");

	if (!list)
		skip("cannot read %s in tracefs (%s); it takes %s, and tracefs mounted", name,
		     strerror(errno), option);
	return list;
}

struct hooks find_functions(const json_t *patterns, const char *filesystem, json_t *unmatched)
{
	struct hooks found = { 0 };
	FILE *list;

	if (!json_array_size(patterns))
		return found;
	list = open_list("available_filter_functions", "CONFIG_DYNAMIC_FTRACE");
	found = read_list(list, spelled_out(patterns, filesystem), unmatched);
	for (struct hook *one = found.all; one < found.all + found.count; one++)
		for (size_t i = 0; i < sizeof(unsafe) / sizeof(unsafe[0]); i++)
			one->unsafe |= !fnmatch(unsafe[i], one->name, 0);
	return found;
}

struct hooks find_tracepoints(const json_t *patterns, json_t *unmatched)
{
	struct hooks found = { 0 };

	if (!json_array_size(patterns))
		return found;
	found = read_list(open_list("available_events", "CONFIG_EVENT_TRACING"),
			  spelled_out(patterns, ""), unmatched);
	for (struct hook *one = found.all; one < found.all + found.count; one++) {
		int group = (int)strcspn(one->name, ":");
		char file[512], id[24];

		snprintf(file, sizeof(file), "events/%.*s/%s/id", group, one->name,
			 one->name + group + !!one->name[group]);
		sysfile_read(in_tracefs(file), id, sizeof(id));
		one->id = strtoull(id, NULL, 10);
	}
	return found;
}
