/* Small text files in /proc and /sys. */
#ifndef KERNDRIFT_SYSFILE_H
#define KERNDRIFT_SYSFILE_H

#include <stdbool.h>
#include <stddef.h>

#define CPU_DIR "/sys/devices/system/cpu/"
#define CLOCKSOURCE_DIR "/sys/devices/system/clocksource/clocksource0/"

/* The first line of a file. On failure `text` is empty. */
bool sysfile_read(const char *path, char *text, size_t size);

/* The same, but of a list such as "always [madvise] never" or "none (full)", the marked word. */
void sysfile_choice(const char *path, char *text, size_t size);

/* The value of the first "key : value" line. On failure `text` is empty. */
bool sysfile_field(const char *path, const char *key, char *text, size_t size);

/* Whether a space-separated list holds `word`. */
bool has_word(const char *list, const char *word);

#endif
