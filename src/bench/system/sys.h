/*
 * Raw system calls, so that libc can neither cache nor reroute one.
 * sys(SYS_read, fd, buffer, size) returns the result, or a negative errno.
 */
#ifndef KERNDRIFT_SYS_H
#define KERNDRIFT_SYS_H

#include <sys/syscall.h>

#if defined(__x86_64__)
#define SYS_ENTER(nr, ...)                          \
	long result_;                               \
	__asm__ volatile("syscall"                  \
			 : "=a"(result_)            \
			 : "a"(nr), ##__VA_ARGS__   \
			 : "rcx", "r11", "memory"); \
	return result_

static inline long sys0(long nr)
{
	SYS_ENTER(nr);
}

static inline long sys3(long nr, long a, long b, long c)
{
	SYS_ENTER(nr, "D"(a), "S"(b), "d"(c));
}

static inline long sys6(long nr, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;

	SYS_ENTER(nr, "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9));
}
#else
static inline long sys6(long nr, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = nr;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
}

#define sys3(nr, a, b, c) sys6(nr, a, b, c, 0, 0, 0)
#define sys0(nr) sys3(nr, 0, 0, 0)
#endif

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
