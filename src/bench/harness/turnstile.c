#include "turnstile.h"

#include <fcntl.h>
#include <string.h>

#include "job.h"

/* Whoever is next holds the gate. Without it, a process could take the floor back at once. */
enum { GATE, FLOOR };

static void lock(int fd, int byte, short how)
{
	struct flock range = { .l_type = how, .l_start = byte, .l_len = 1 };

	while (fcntl(fd, F_SETLKW, &range))
		if (errno != EINTR)
			die("cannot take turns with the other variants: %s", strerror(errno));
}

void take_turn(int turnstile)
{
	if (turnstile < 0)
		return;
	lock(turnstile, FLOOR, F_UNLCK);
	lock(turnstile, GATE, F_WRLCK);
	lock(turnstile, FLOOR, F_WRLCK);
	lock(turnstile, GATE, F_UNLCK);
}
