/*
 * Raw system calls, so that libc can neither cache nor reroute one.
 * sys(SYS_read, fd, buffer, size) returns the result, or a negative errno.
 */
#ifndef KERNDRIFT_SYS_H
#define KERNDRIFT_SYS_H

#include "arch.h"

/* Missing arguments are passed as zero. */
#define SYS_UP_TO_3(nr, a, b, c, ...) sys3(nr, (long)(a), (long)(b), (long)(c))
#define SYS_UP_TO_6(nr, a, b, c, d, e, f, ...) \
	sys6(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYS_NONE(nr, ...) sys0(nr)
#define SYS_PICK(nr, a, b, c, d, e, f, which, ...) which
#define sys(...)                                                                               \
	SYS_PICK(__VA_ARGS__, SYS_UP_TO_6, SYS_UP_TO_6, SYS_UP_TO_6, SYS_UP_TO_3, SYS_UP_TO_3, \
		 SYS_UP_TO_3, SYS_NONE, )                                                      \
	(__VA_ARGS__, 0, 0, 0)

#endif
