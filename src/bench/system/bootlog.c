#include "bootlog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/klog.h>

#include "environment.h"
#include "sysfile.h"

enum { READ_ALL = 3, LONGEST_LOG = 2 << 20, TEXT_SIZE = 4096 };

json_t *logged_lines(const json_t *phrases)
{
	json_t *found = json_object(), *phrase;
	char *log = malloc(LONGEST_LOG + 1);
	int length = log ? klogctl(READ_ALL, log, LONGEST_LOG) : -1;
	size_t index;

	if (length >= 0)
		log[length] = '\0';
	json_array_foreach(phrases, index, phrase) {
		const char *wanted = json_string_value(phrase), *at = log;
		char line[256];

		if (!wanted || !*wanted)
			continue;
		json_object_set_new(found, wanted, json_string(""));
		while (length > 0 && (at = strstr(at, wanted))) {
			snprintf(line, sizeof(line), "%.*s", (int)strcspn(at, "\n"), at);
			json_object_set_new(found, wanted, json_text(line));
			at++;
		}
	}
	free(log);
	return found;
}

json_t *ignored_parameters(void)
{
	static const char *const handed_on[] = { "/proc/1/cmdline", "/proc/1/environ" };
	char given[TEXT_SIZE], ignored[TEXT_SIZE] = "", *word = NULL;
	size_t room = 0;

	sysfile_read("/proc/cmdline", given, sizeof(given));
	for (size_t i = 0; i < 2; i++) {
		FILE *file = fopen(handed_on[i], "re");

		while (file && getdelim(&word, &room, '\0', file) > 0) {
			size_t used = strlen(ignored);

			if (*word && has_word(given, word))
				snprintf(ignored + used, sizeof(ignored) - used, "%s%s",
					 used ? " " : "", word);
		}
		if (file)
			fclose(file);
	}
	free(word);
	return json_text(ignored);
}
