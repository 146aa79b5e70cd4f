#include "sysfile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sysfile_read(const char *path, char *text, size_t size)
{
	return sysfile_field(path, NULL, text, size);
}

void sysfile_choice(const char *path, char *text, size_t size)
{
	char *open;

	sysfile_read(path, text, size);
	open = strpbrk(text, "[(");
	if (open) {
		size_t length = strcspn(open + 1, "])");

		memmove(text, open + 1, length);
		text[length] = '\0';
	}
}

static const char *value_of(const char *line, const char *key)
{
	if (!key)
		return line;
	if (strncmp(line, key, strlen(key)) != 0)
		return NULL;
	line += strlen(key);
	line += strspn(line, " \t");
	return *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

bool sysfile_field(const char *path, const char *key, char *text, size_t size)
{
	FILE *file = fopen(path, "re");
	const char *value = NULL;
	char *line = NULL;
	size_t room = 0;
	bool found;

	text[0] = '\0';
	if (!file)
		return false;
	while (!value && getline(&line, &room, file) >= 0)
		value = value_of(line, key);
	found = value;
	if (found)
		snprintf(text, size, "%.*s", (int)strcspn(value, "\n"), value);
	free(line);
	fclose(file);
	return found;
}

bool has_word(const char *list, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = list; (at = strstr(at, word)); at += length)
		if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}
