/* Redis under its own redis-benchmark, over loopback. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../harness/external.h"

#define CONNECTIONS "50"

static char port[16];
static int control;

/* Run a line of Lua in the server, and return its number. */
static __attribute__((format(printf, 1, 2))) long ask(const char *format, ...)
{
	char script[256], reply[128] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(script, sizeof(script), format, arguments);
	va_end(arguments);
	check(libc(dprintf(control, "EVAL \"local r = redis.call %s\" 0\r\n", script)), "write");
	check(libc(read(control, reply, sizeof(reply) - 1)), "read");
	if (reply[0] != ':')
		fail("Redis answered '%.*s'", (int)strcspn(reply, "\r"), reply);
	return strtol(reply + 1, NULL, 10);
}

static void start_redis(struct run *run)
{
	int number = free_port();

	enter_scratch_folder();
	snprintf(port, sizeof(port), "%d", number);
	/* Debian ships one program, which is the server under this name. */
	start_server("redis-check-rdb",
		     (char *[]){ "redis-server", "--bind", "127.0.0.1", "--port", port, "--save",
				 "", NULL },
		     number);
	control = (int)check(connect_to(number), "connecting to Redis");
}

/* Its last line is "test","rps","avg_latency_ms","min_…","p50_…","p95_…","p99_…","max_…". */
static void report_figures(const char *output)
{
	const char *at = strrchr(output, '\n');
	double figures[6];

	for (int i = 0; i < 6; i++) {
		at = at ? strstr(at + 1, "\",\"") : NULL;
		if (!at)
			fail("redis-benchmark printed no figures");
		figures[i] = strtod(at + 3, NULL);
	}
	report(METRIC_THROUGHPUT, figures[0]);
	report(METRIC_LATENCY, figures[1] * 1e6);
	report(METRIC_LATENCY_P99, figures[5] * 1e6);
}

/* `fill` is the command that is given the numbers 1 to `before`; `length` reads what is left. */
static void load(struct run *run, const char *fill, long before, char *const request[4],
		 const char *length, long after)
{
	char requests[32];
	long left;

	snprintf(requests, sizeof(requests), "%ld", run->size);
	ask("r('del', 'key') for n = 1, %ld do r('%s', 'key', n) end return 0", before, fill);
	report_figures(time_client(
		run, (char *[]){ "redis-benchmark", "-p", port, "-c", CONNECTIONS, "-n", requests,
				 "--csv", request[0], request[1], request[2], request[3], NULL }));
	left = ask("return r('%s', 'key')", length);
	if (left != after)
		fail("requests were lost: %s gives %ld, not %ld", length, left, after);
}

static void time_get(struct run *run)
{
	load(run, "append", 3, (char *[4]){ "get", "key" }, "strlen", 3);
}

static void time_rpush(struct run *run)
{
	load(run, "rpush", 0, (char *[4]){ "rpush", "key", "xxx" }, "llen", run->size);
}

static void time_rpop(struct run *run)
{
	load(run, "rpush", run->size + 1, (char *[4]){ "rpop", "key" }, "llen", 1);
}

static void time_spop(struct run *run)
{
	load(run, "sadd", run->size + 1, (char *[4]){ "spop", "key" }, "scard", 1);
}

static void time_lrange(struct run *run)
{
	load(run, "rpush", 100, (char *[4]){ "lrange", "key", "0", "99" }, "llen", 100);
}

#define REDIS(command, what)                                                                  \
	BENCHMARK(.name = "redis-" #command, .set = "apps", .revision = 2,                    \
		  .summary = "Redis " what ", " CONNECTIONS " connections", .external = true, \
		  .programs = "redis-tools:usr/bin/redis-check-rdb "                          \
			      "redis-tools:usr/bin/redis-benchmark",                          \
		  .size = 100000, .count_size = 5000, .size_unit = "requests", .samples = 1,  \
		  .count_samples = 1, .seconds = 180, .setup = start_redis,                   \
		  .sample = time_##command)

REDIS(get, "GET");
REDIS(rpush, "RPUSH");
REDIS(rpop, "RPOP");
REDIS(spop, "SPOP");
REDIS(lrange, "LRANGE of 100 elements");
