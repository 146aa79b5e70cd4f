#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "../../src/trace/arch.h"

enum { APP = 3, OTHER = 4, PLAIN = 0, START, STOP, WRITERS = 4, EACH = 100000, KEPT = 4096 };
#define PLANTED INT64_C(1000000000000)

/* What has reached the sink. Only the first few events are kept. */
static struct received {
	struct {
		uint32_t kind, cpu;
		uint64_t size;
	} chunk;
	uint64_t read, lost, ends, strange;
	struct kdt_event kept[KEPT];
	unsigned char times_seen[WRITERS][EACH];
} got;
static cpu_set_t allowed;
static int first_cpu, last_cpu, sink_result;

static void count(const struct kdt_event *event)
{
	unsigned int writer = event->kind >> 16;

	if (event->kind == KDT_KIND(TRACE, LOST))
		got.lost += event->argument;
	if ((uint16_t)event->kind >= KDT_OWN_SUBSYSTEMS)
		return;
	if (writer < WRITERS && event->argument < EACH)
		got.times_seen[writer][event->argument]++;
	else
		got.strange++;
	if (got.read < KEPT)
		got.kept[got.read] = *event;
	KDT_STORE(got.read, got.read + 1);
}

static int receive(const void *bytes, size_t size)
{
	if (!got.chunk.size) {
		if (memcmp(bytes, "KERNDRIFTKDT", 12) != 0)
			memcpy(&got.chunk, bytes, sizeof(got.chunk));
		got.ends += got.chunk.kind == KDT_END;
		return sink_result;
	}
	for (size_t i = 0; got.chunk.kind == KDT_EVENTS && i < size / sizeof(*got.kept); i++)
		count((const struct kdt_event *)bytes + i);
	got.chunk.size -= size;
	return sink_result;
}

static void begin(struct kdt_options options)
{
	memset(&got, 0, sizeof(got));
	options.write = receive;
	assert_int_equal(kdt_open(&options), 0);
}

static void pin(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	assert_int_equal(sched_setaffinity(0, sizeof(only), &only), 0);
}

static int tidy(void **state)
{
	kdt_close();
	sink_result = 0;
	return sched_setaffinity(0, sizeof(allowed), &allowed);
}

static void record(unsigned int events)
{
	for (unsigned int i = 0; i < events; i++)
		kdt_event(APP, PLAIN, i);
}

/* The alarm in main ends a wait that is in vain. */
static void await_events(uint64_t events)
{
	while (KDT_LOAD(got.read) < events)
		usleep(500);
}

static void close_expecting(const char *arguments)
{
	char found[100] = "";

	assert_int_equal(kdt_close(), 0);
	for (size_t i = 0; i < got.read && i < sizeof(found) - 1; i++)
		found[i] = (char)got.kept[i].argument;
	assert_string_equal(found, arguments);
}

static void a_full_ring_keeps_the_oldest_and_counts_the_rest(void **state)
{
	begin((struct kdt_options){ .events_per_cpu = 16 });
	pin(first_cpu);
	record(100);
	assert_int_equal(got.read, 0);
	assert_int_equal(kdt_flush(), 0);
	assert_true(got.read == 16 && got.lost == 84 && got.kept[15].argument == 15);
	record(16);
	assert_int_equal(kdt_close(), 0);
	assert_true(got.read == 32 && got.lost == 84 && got.ends == 1);
}

/* Odd writers take the way of a thread that has no restartable sequences. */
static void put(unsigned int writer, uint32_t argument)
{
	if (writer % 2)
		kdt_put_at(0, kdt_now(), APP | writer << 16, argument);
	else
		kdt_event(APP, writer, argument);
}

static void *write_all(void *writer)
{
	for (uint32_t i = 0; i < EACH; i++) {
		put(*(unsigned int *)writer, i);
		if (i % 512 == 0)
			usleep(1);
	}
	return NULL;
}

static void every_event_is_read_once_or_counted(void **state)
{
	static unsigned int numbers[WRITERS] = { 0, 1, 2, 3 };
	pthread_t threads[WRITERS];

	for (size_t ring = 16; ring <= 4096; ring *= 16) {
		begin((struct kdt_options){ .events_per_cpu = ring, .flush_percent = 25 });
		for (int i = 0; i < WRITERS; i++)
			assert_false(pthread_create(&threads[i], NULL, write_all, &numbers[i]));
		for (int i = 0; i < WRITERS; i++)
			pthread_join(threads[i], NULL);
		assert_int_equal(kdt_close(), 0);
		assert_int_equal(got.read + got.lost, WRITERS * EACH);
		assert_true(got.read > 2 * ring && !got.strange);
		for (int i = 0; i < WRITERS * EACH; i++)
			assert_true(got.times_seen[i / EACH][i % EACH] <= 1);
	}
}

static void killed_writers_block_nobody(void **state)
{
	begin((struct kdt_options){ .events_per_cpu = 4096, .flush_percent = 10 });
	for (unsigned int round = 0; round < 40; round++) {
		uint64_t before = KDT_LOAD(got.read);
		pid_t parent = getpid(), child = fork();

		assert_true(child >= 0);
		while (!child && getppid() == parent)
			for (int i = 0; i < 1000; i++)
				put(round % 2, 0);
		if (!child)
			_exit(1);
		await_events(before + 1);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
		assert_int_equal(kdt_flush(), 0);
		put(2 + round % 2, round);
		assert_int_equal(kdt_flush(), 0);
		assert_int_equal(got.times_seen[2 + round % 2][round], 1);
	}
	assert_int_equal(kdt_close(), 0);
	assert_int_equal(got.strange, 0);
}

static void a_writer_killed_at_the_bell_does_not_silence_it(void **state)
{
	begin((struct kdt_options){ .events_per_cpu = 16, .flush_percent = 50 });
	pin(first_cpu);
	usleep(50000);
	/* All that it did before the system call. */
	for (unsigned int i = 0; i < 2 * kdt_region()->cpus; i++)
		kdt_ring(kdt_region(), i)->limit = 16;
	kdt_region()->bell = 1;
	record(17);
	await_events(16);
	assert_int_equal(kdt_close(), 0);
}

static void the_fill_level_and_the_period_flush(void **state)
{
	begin((struct kdt_options){ .events_per_cpu = 64, .flush_percent = 50 });
	pin(first_cpu);
	record(32);
	usleep(20000);
	assert_int_equal(KDT_LOAD(got.read), 0);
	record(1);
	await_events(32);
	assert_int_equal(kdt_close(), 0);
	begin((struct kdt_options){ .flush_ms = 2 });
	for (unsigned int i = 1; i <= 3; i++) {
		record(1);
		await_events(i);
	}
}

static void subsystems_are_switched(void **state)
{
	begin((struct kdt_options){ 0 });
	pin(first_cpu);
	kdt_event(APP, PLAIN, 'a');
	kdt_enable(APP, 0);
	kdt_event(APP, PLAIN, '-');
	kdt_event(OTHER, PLAIN, 'b');
	kdt_enable(APP, 1);
	kdt_event(APP, PLAIN, 'c');
	close_expecting("abc");
}

static void *switch_and_write(void *subsystem)
{
	for (uint32_t i = 0; i < EACH; i++) {
		kdt_enable(*(unsigned int *)subsystem, 1);
		kdt_event(*(unsigned int *)subsystem, PLAIN, i);
		kdt_enable(*(unsigned int *)subsystem, 0);
		kdt_event(*(unsigned int *)subsystem, PLAIN, EACH);
	}
	return NULL;
}

static void one_switch_does_not_disturb_another(void **state)
{
	pthread_t thread;

	begin((struct kdt_options){ .events_per_cpu = 1 << 18 });
	assert_false(pthread_create(&thread, NULL, switch_and_write, &(unsigned int){ OTHER }));
	switch_and_write(&(unsigned int){ APP });
	pthread_join(thread, NULL);
	assert_int_equal(kdt_close(), 0);
	assert_true(got.read == 2 * (uint64_t)EACH && !got.strange);
}

static void play(const char *script)
{
	pin(first_cpu);
	for (const char *at = script; *at; at++)
		kdt_event(*at >= 'a' ? OTHER : APP,
			  *at == '('   ? START
			  : *at == ')' ? STOP
				       : PLAIN,
			  (uint32_t)*at);
}

static void chosen_events_start_and_stop(void **state)
{
	begin((struct kdt_options){ 0 });
	kdt_start_on(APP, START);
	kdt_stop_on(APP, STOP);
	play("aA)(bB(c)dD)(e)f");
	kdt_enable(APP, 0);
	play("g(hH)i");
	close_expecting("(bB(c)(e)h");

	begin((struct kdt_options){ 0 });
	kdt_start_on(APP, START);
	kdt_stop_on(APP, START);
	play("a(b(c(d");
	close_expecting("(b((d");
}

static void a_child_writes_and_may_then_begin_its_own(void **state)
{
	int status;

	begin((struct kdt_options){ .flush_ms = 1 });
	pin(first_cpu);
	if (!fork()) {
		bool left;

		kdt_event(APP, PLAIN, 'a');
		kdt_enable(OTHER, 0);
		left = kdt_flush() == -EPERM && !kdt_close();
		memset(&got, 0, sizeof(got));
		kdt_event(APP, PLAIN, '-');
		left &= !kdt_open(&(struct kdt_options){ .to = "tcp:0" });
		_exit(!left || kdt_close() != -ENOTCONN || got.ends);
	}
	assert_true(wait(&status) > 0 && status == 0);
	kdt_event(OTHER, PLAIN, '-');
	kdt_event(APP, PLAIN, 'b');
	close_expecting("ab");
}

static void *write_until(void *stop)
{
	for (unsigned int i = 0; !KDT_LOAD(*(bool *)stop); i++)
		put(i % 2, 0);
	return NULL;
}

static void closing_under_a_writer_is_safe(void **state)
{
	static bool stop;
	pthread_t thread;

	assert_false(pthread_create(&thread, NULL, write_until, &stop));
	for (int round = 0; round < 10; round++) {
		begin((struct kdt_options){ .events_per_cpu = 64, .flush_percent = 50 });
		await_events(1);
		assert_int_equal(kdt_close(), 0);
		assert_true(got.ends == 1 && !got.strange);
	}
	KDT_STORE(stop, true);
	pthread_join(thread, NULL);
}

static void misuse_is_refused(void **state)
{
	static const struct kdt_options bad[] = {
		{ 0 },
		{ .to = "console", .write = receive },
		{ .to = "console", .events_per_cpu = 8 },
		{ .to = "console", .events_per_cpu = 1000 },
		{ .to = "console", .flush_percent = 101 },
		{ .to = "tcp:" },
		{ .to = "tcp:65536" },
		{ .to = "tcp:127.0.0:0" },
	};

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		assert_int_equal(kdt_open(&bad[i]), -EINVAL);
	record(1);
	assert_true(kdt_flush() == -EBADF && kdt_close() == -EBADF && !kdt_address());
	begin((struct kdt_options){ 0 });
	assert_int_equal(kdt_open(&(struct kdt_options){ .to = "console" }), -EBUSY);
	assert_int_equal(kdt_port(), -ENOTSOCK);
	sink_result = 1;
	assert_int_equal(kdt_close(), -EIO);
}

static int64_t planted;

static uint64_t skewed(void)
{
	return kdt_now() + (uint64_t)(sched_getcpu() == last_cpu ? planted : 0);
}

/* On a busy machine an exchange may find no moment at which both threads run. */
static struct kdt_offset exchange(int64_t offset)
{
	struct kdt_offset found = { 0 };

	for (planted = offset; !found.measured;)
		found = kdt_exchange(first_cpu, last_cpu, skewed);
	return found;
}

static void a_planted_offset_is_found_and_applied(void **state)
{
	struct kdt_offset real, ahead, behind;
	uint64_t before, after;
	char *text;

	if (first_cpu == last_cpu)
		fail_msg("this test needs two CPUs");
	real = exchange(0), ahead = exchange(PLANTED), behind = exchange(-PLANTED);
	assert_true((uint64_t)llabs(ahead.ticks - real.ticks - PLANTED) <=
		    ahead.error + real.error);
	assert_true((uint64_t)llabs(behind.ticks - real.ticks + PLANTED) <=
		    behind.error + real.error);

	begin((struct kdt_options){ 0 });
	for (planted = PLANTED; kdt_correction(last_cpu) < PLANTED / 2;)
		kdt_measure_clocks(kdt_region()->cpus, skewed);
	assert_in_range(kdt_correction(last_cpu), PLANTED - PLANTED / 1000,
			PLANTED + PLANTED / 1000);
	text = kdt_describe_clocks(kdt_region()->cpus);
	assert_non_null(strstr(text, "\"applied\":true"));
	free(text);
	pin(last_cpu);
	before = kdt_now();
	kdt_event(APP, PLAIN, 'b');
	after = kdt_now();
	kdt_put_at(first_cpu, before, APP, 'a');
	assert_int_equal(kdt_close(), 0);
	assert_int_equal(got.read, 2);
	for (const struct kdt_event *one = got.kept; one < got.kept + 2; one++)
		assert_in_range(
			one->time + (uint64_t)(one->argument == 'b' ? kdt_correction(last_cpu) : 0),
			before, after);
}

#define TEST(name) cmocka_unit_test_teardown(name, tidy)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_full_ring_keeps_the_oldest_and_counts_the_rest),
		TEST(every_event_is_read_once_or_counted),
		TEST(killed_writers_block_nobody),
		TEST(a_writer_killed_at_the_bell_does_not_silence_it),
		TEST(the_fill_level_and_the_period_flush),
		TEST(subsystems_are_switched),
		TEST(one_switch_does_not_disturb_another),
		TEST(chosen_events_start_and_stop),
		TEST(a_child_writes_and_may_then_begin_its_own),
		TEST(closing_under_a_writer_is_safe),
		TEST(misuse_is_refused),
		TEST(a_planted_offset_is_found_and_applied),
	};

	alarm(120);
	unsetenv("KERNDRIFT_TRACE");
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = CPU_SETSIZE; cpu--;) {
		if (CPU_ISSET(cpu, &allowed)) {
			last_cpu = last_cpu ? last_cpu : cpu;
			first_cpu = cpu;
		}
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
