#include "environment.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sha2.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "bootlog.h"
#include "sysfile.h"

enum { TEXT_SIZE = 8192 };

json_t *json_text(const char *text)
{
	json_t *string = json_string(text);
	char *ascii = string ? NULL : strdup(text);

	if (!ascii)
		return string;
	for (char *at = ascii; *at; at++)
		if (*at & 0x80)
			*at = '?';
	string = json_string(ascii);
	free(ascii);
	return string;
}

static json_t *field(const char *path, const char *key)
{
	char text[TEXT_SIZE];

	sysfile_field(path, key, text, sizeof(text));
	return json_text(text);
}

static json_t *line(const char *path)
{
	return field(path, NULL);
}

static json_t *chosen(const char *path)
{
	char text[TEXT_SIZE];

	sysfile_choice(path, text, sizeof(text));
	return json_text(text);
}

/* The banner is "Linux version RELEASE (BUILDER) (COMPILER, LINKER) BUILD". */
static json_t *compiler(void)
{
	char banner[TEXT_SIZE], *start, *end;

	sysfile_read("/proc/version", banner, sizeof(banner));
	start = strstr(banner, ") (");
	if (!start)
		return json_string("");
	end = start += strlen(") (");
	for (int depth = 0; *end && (depth || !strchr(",)", *end)); end++)
		depth += (*end == '(') - (*end == ')');
	*end = '\0';
	return json_text(start);
}

static json_t *mitigations(void)
{
	DIR *folder = opendir(CPU_DIR "vulnerabilities");
	json_t *found = json_object();
	struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		char path[512];

		snprintf(path, sizeof(path), CPU_DIR "vulnerabilities/%s", entry->d_name);
		if (entry->d_name[0] != '.')
			json_object_set_new(found, entry->d_name, line(path));
	}
	if (folder)
		closedir(folder);
	return found;
}

static json_t *hypervisor(void)
{
	char name[16];

	return cpu_names_hypervisor(name) ? json_text(name) : line("/sys/hypervisor/type");
}

json_t *filesystem_of(int fd)
{
	static const struct {
		unsigned long magic;
		const char *name;
	} known[] = {
		{ TMPFS_MAGIC, "tmpfs" },     { RAMFS_MAGIC, "ramfs" },
		{ EXT4_SUPER_MAGIC, "ext4" }, { XFS_SUPER_MAGIC, "xfs" },
		{ NFS_SUPER_MAGIC, "nfs" },   { BTRFS_SUPER_MAGIC, "btrfs" },
		{ F2FS_SUPER_MAGIC, "f2fs" }, { OVERLAYFS_SUPER_MAGIC, "overlay" },
	};
	struct statfs info;

	if (fstatfs(fd, &info))
		return json_string("");
	for (size_t i = 0; i < sizeof(known) / sizeof(known[0]); i++)
		if (known[i].magic == (unsigned long)info.f_type)
			return json_string(known[i].name);
	return json_sprintf("type 0x%lx", (unsigned long)info.f_type);
}

static json_t *own_hash(const struct job *job)
{
	char digest[SHA256_DIGEST_STRING_LENGTH];

	if (job->binary_sha256)
		return json_text(job->binary_sha256);
	return json_string(SHA256File("/proc/self/exe", digest) ? digest : "");
}

json_t *describe_environment(const struct harness *harness)
{
	json_t *all = json_object();
	struct utsname names;
	char governor[128];

	uname(&names);
	snprintf(governor, sizeof(governor), CPU_DIR "cpu%d/cpufreq/scaling_governor",
		 harness->cpus.cpu);

#define PUT(key, value) json_object_set_new(all, key, value)
	PUT("release", json_text(names.release));
	PUT("build", json_text(names.version));
	PUT("compiler", compiler());
	PUT("cmdline", line("/proc/cmdline"));
	PUT("boot_id", line("/proc/sys/kernel/random/boot_id"));
	PUT("mitigations", mitigations());
	PUT("host", json_text(names.nodename));
	PUT("arch", json_text(names.machine));
	PUT("cpu", field("/proc/cpuinfo", "model name"));
	PUT("cpu_flags", field("/proc/cpuinfo", "flags"));
	PUT("cpus", json_integer(sysconf(_SC_NPROCESSORS_ONLN)));
	PUT("pinned_cpu", json_integer(harness->cpus.cpu));
	PUT("core_kind", json_string(harness->cpus.core_kind));
	PUT("pmu", json_text(harness->cpus.pmu));
	PUT("preferred_cpus", json_incref(harness->cpus.preferred));
	PUT("placement", json_incref(harness->cpus.placement));
	PUT("microcode", field("/proc/cpuinfo", "microcode"));
	PUT("bios", line("/sys/class/dmi/id/bios_version"));
	PUT("hypervisor", hypervisor());
	PUT("governor", line(governor));
	PUT("smt", line(CPU_DIR "smt/control"));
	PUT("thp", chosen("/sys/kernel/mm/transparent_hugepage/enabled"));
	PUT("clocksource", line(CLOCKSOURCE_DIR "current_clocksource"));
	PUT("filesystem", filesystem_of(harness->dir_fd));
	PUT("binary_sha256", own_hash(harness->job));
	if (harness->job->phrases) {
		PUT("log", logged_lines(harness->job->phrases));
		PUT("ignored", ignored_parameters());
	}
	if (json_array_size(harness->knobs))
		PUT("knobs", json_incref(harness->knobs));
	if (harness->attached)
		PUT("attached", json_incref(harness->attached));
#undef PUT
	return all;
}
