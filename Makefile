BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= .venv/bin/python

NM ?= nm
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
CLANG ?= clang
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
WERROR ?= -Werror
BASE_CFLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -I$(BUILD)
ALL_CFLAGS := $(BASE_CFLAGS) $(WERROR) $(CFLAGS)
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

TRACE_SOURCES := $(sort $(wildcard src/trace/*.c))
TRACE_CFLAGS := -fPIC $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),-mcx16)
DECLARED := analysis/kerndrift_analysis/formats/metrics
METRICS := $(BUILD)/src/metrics.h
GENERATED := $(BUILD)/src/trace/kerndrift.events.h $(BUILD)/src/bench/system_calls.h $(METRICS)
BENCH_FILES := $(sort $(wildcard src/bench/*.[ch] src/bench/*/*.[ch] src/bench/*/*/*.[ch]))
BENCH_SOURCES := $(filter-out %.bpf.c %.h,$(BENCH_FILES)) $(TRACE_SOURCES)
BENCH_OBJECTS := $(BENCH_SOURCES:%.c=$(BUILD)/%.o)
static_libs = $(or $(shell $(PKG_CONFIG) --static --libs $1),$(error $(PKG_CONFIG) does not know \
	all of $1. Install the group build of docs/guide/install.md)) $(BUILD)/libcompat.a
BENCH_LIBS = $(call static_libs,jansson liburing libmd libbpf) -lm -pthread
BPF_SOURCES := $(wildcard src/bench/bpf/programs/*.bpf.c)
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
# The second version of the instruction set is what every kernel from 4.14 on accepts.
BPF_CFLAGS := -target bpf -mcpu=v2 -O2 -g -Wall -fdebug-compilation-dir=. -D__TARGET_ARCH_x86 \
	-I$(BUILD) -idirafter /usr/include/$(shell $(CC) -print-multiarch)
PLUGINS := $(BUILD)/kerndrift-plugin.so $(BUILD)/kerndrift-plugin-api7.so
PROGRAMS := $(addprefix $(BUILD)/kerndrift-,bench bench.map init tether estimate events btf \
	harness.o stressor-marks.so) $(PLUGINS)
# For users' benchmarks and reproducers. These are all that bench.h includes.
PUBLIC_HEADERS := $(addprefix $(BUILD)/include/kerndrift/,bench.h mark.h src/metrics.h \
	measure/clock.h measure/marker.h system/sys.h system/arch.h system/x86_64.h system/arm64.h)
UNIT_TESTS := $(patsubst tests/c/%.c,$(BUILD)/tests/%,$(wildcard tests/c/test_*.c))
C_FILES := $(sort $(BENCH_FILES) $(wildcard src/*/*.[ch] src/*/*/*.[ch] tests/c/*.[ch] scripts/*.c))
# These include headers that only their tests make.
FORMATTED_ONLY := $(wildcard tests/support/trace/*.c tests/support/trace/*.cc tests/released/inputs/*.c)

.PHONY: all test test-programs lint dist install clean
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(BUILD)/libkerndrift-trace.a $(BUILD)/include/kerndrift-trace.h $(PUBLIC_HEADERS)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.bpf.o: %.bpf.c $(wildcard src/bench/bpf/programs/*.h) Makefile
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) $(WERROR) -c -o $@ $<

# They are taken in by EMBED_BPF, which the compiler's list of dependencies misses.
$(patsubst %.c,$(BUILD)/%.o,$(shell grep -l ^EMBED_BPF $(BENCH_SOURCES))): $(BPF_OBJECTS)
$(BENCH_OBJECTS): ALL_CFLAGS += -Wa,-I$(BUILD)

$(BENCH_OBJECTS) $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/c/*.c scripts/*.c)): | $(GENERATED)
$(BPF_OBJECTS): $(GENERATED)
$(TRACE_SOURCES:%.c=$(BUILD)/%.o): ALL_CFLAGS += $(TRACE_CFLAGS)

$(BUILD)/src/trace/kerndrift.events.h: src/trace/kerndrift.events $(BUILD)/kerndrift-events
	@mkdir -p $(@D)
	$(BUILD)/kerndrift-events --first 960 --prefix KERNDRIFT $< $@ $(@:.h=.json)

$(BUILD)/src/bench/system_calls.h: Makefile
	@mkdir -p $(@D)
	$(CC) -dM -E -include asm/unistd.h - </dev/null | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/SYSTEM_CALL(\1, \2)/p' | sort >$@

# The stamp is named for the list of files, so that removing one makes the header anew too.
METRIC_FILES := $(DECLARED)/costly_events.txt $(sort $(wildcard $(DECLARED)/*.toml))
METRIC_STAMP := $(METRICS).$(firstword $(shell echo $(METRIC_FILES) | cksum))
$(METRIC_STAMP):
	@mkdir -p $(@D) && $(RM) $(METRICS).* && touch $@
$(METRICS): scripts/metrics.awk $(METRIC_FILES) $(METRIC_STAMP)
	awk -f $< $(METRIC_FILES) >$@

# Benchmarks are listed in the order of their declarations.
$(BUILD)/src/bench/%.o: ALL_CFLAGS += $(if $(findstring clang,$(CC)),,-fno-toplevel-reorder)

# Debug information is dropped because a guest unpacks the binary at every boot. Symbols stay.
LINK_STATIC = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -static -Wl,--strip-debug,--gc-sections -o $@ $^

$(BUILD)/libcompat.a: $(BUILD)/src/compat/libelf.o
	$(AR) rcs $@ $^
$(addprefix $(BUILD)/,kerndrift-estimate kerndrift-btf kerndrift-bench tests/kerndrift-bench \
	samples/kerndrift-bench tests/padded/kerndrift-bench tests/probe-user \
	scoreboard/kerndrift-bench kerndrift-harness.o): | $(BUILD)/libcompat.a

$(BUILD)/kerndrift-bench: $(BENCH_OBJECTS)
	$(LINK_STATIC) $(BENCH_LIBS)

# The harness without its benchmarks, for a user's to be linked with. Only libc is left to add, and
# only what bench.h declares is global, so that no name of the user's can clash.
$(BUILD)/libbench.a: $(BENCH_OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^
DECLARED_FUNCTIONS := /^static/!s/^[a-z_A-Z][a-z_A-Z0-9 ]* \**\([a-z_]*\)(.*/-G \1/p
$(BUILD)/kerndrift-harness.o: $(addprefix $(BUILD)/,src/bench/main.o src/bench/harness/fixtures.o \
	libbench.a) | $(PUBLIC_HEADERS)
	$(CC) -r -nostdlib -static -o $@ $^ $(filter-out -lm -pthread -lpthread,$(BENCH_LIBS))
	$(OBJCOPY) --strip-debug -G main $$(sed -n '$(DECLARED_FUNCTIONS)' $(PUBLIC_HEADERS)) $@

$(BUILD)/include/kerndrift/src/metrics.h: $(METRICS)
	install -D -m 644 $< $@
$(BUILD)/include/kerndrift/%.h: src/bench/%.h
	install -D -m 644 $< $@

# It is loaded beside Debian's glibc, which may be older than ours; see the plugin.
$(BUILD)/kerndrift-stressor-marks.so: src/stressor-marks/marks.c src/bench/mark.h Makefile
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -U_GNU_SOURCE $(LDFLAGS) -shared -fPIC -Wl,-z,now,--strip-debug -o $@ $<

$(BUILD)/kerndrift-init: $(BUILD)/src/init/init.o
	$(LINK_STATIC)

$(BUILD)/kerndrift-tether: $(BUILD)/src/tether/tether.o
	$(LINK_STATIC)

EVENTS_SOURCES := $(wildcard src/trace/events/*.c)
$(BUILD)/kerndrift-events: $(EVENTS_SOURCES:%.c=$(BUILD)/%.o)
	$(LINK_STATIC)

$(BUILD)/libkerndrift-trace.a: $(TRACE_SOURCES:%.c=$(BUILD)/%.o)
	$(RM) $@
	$(AR) rcs $@ $^

# In a folder of its own, so that users' programs see no other header.
$(BUILD)/include/kerndrift-trace.h: src/trace/kerndrift-trace.h
	install -D -m 644 $< $@

ESTIMATE_SOURCES := $(wildcard src/bpf-estimate/*.c)
$(BUILD)/kerndrift-estimate: $(ESTIMATE_SOURCES:%.c=$(BUILD)/%.o)
	$(LINK_STATIC) $(call static_libs,jansson libbpf) -lm

$(BUILD)/kerndrift-btf: $(BUILD)/src/btf/btf.o
	$(LINK_STATIC) $(call static_libs,jansson libbpf) -lm

%/kerndrift-bench.map: %/kerndrift-bench
	$(NM) -n $< >$@

# Under -j, gcc's -flto would run a make of its own, which cannot take a space in TMPDIR.
# The plugin may be loaded by a fetched QEMU with an older glibc, and _GNU_SOURCE selects the
# newest strtoull.
$(PLUGINS): ALL_CFLAGS += -U_GNU_SOURCE
$(BUILD)/kerndrift-plugin-api7.so: ALL_CFLAGS += -DNEWEST_API=7
$(PLUGINS): $(wildcard src/qemu-plugin/*.[ch] src/qemu-plugin/*/*.[ch]) \
	src/bench/measure/marker.h $(METRICS) Makefile
	@mkdir -p $(@D)
	MAKEFLAGS= $(CC) $(ALL_CFLAGS) $(LDFLAGS) -flto -shared -fPIC -fvisibility=hidden -o $@ \
		$(filter %.c,$^)

# The harness with benchmarks that misbehave on purpose.
$(BUILD)/tests/kerndrift-bench: $(BENCH_OBJECTS) $(BUILD)/tests/c/faulty_ops.o \
	$(BUILD)/tests/c/sharing_ops.o
	$(LINK_STATIC) $(BENCH_LIBS)

$(BUILD)/tests/padded/kerndrift-bench: $(BUILD)/tests/c/dead_data.o $(BENCH_OBJECTS)
	@mkdir -p $(@D)
	$(LINK_STATIC) $(BENCH_LIBS)

$(BUILD)/scoreboard/kerndrift-bench: $(BENCH_OBJECTS) $(BUILD)/scripts/scoreboard_ops.o
	@mkdir -p $(@D)
	$(LINK_STATIC) $(BENCH_LIBS)

$(BUILD)/tests/habits: $(BUILD)/tests/c/habits.o
	$(LINK_STATIC) -pthread

# Static, because the uprobes are on the program's own read().
$(BUILD)/tests/probe-user: $(addprefix $(BUILD)/,tests/c/probe_user.o \
	src/bench/bpf/probes.o src/bench/bpf/loader.o)
	$(LINK_STATIC) $(call static_libs,libbpf)

$(BUILD)/tests/test_kbest: src/bench/measure/kbest.c
$(BUILD)/tests/test_clock: src/bench/measure/clock.c src/bench/measure/kbest.c \
	src/bench/system/sysfile.c
$(BUILD)/tests/test_decode: src/qemu-plugin/x86.c $(METRICS)
SIMULATE := src/qemu-plugin/simulate
$(BUILD)/tests/test_hierarchy: $(SIMULATE)/hierarchy.c $(SIMULATE)/level.c $(METRICS)
$(BUILD)/tests/test_tlb: $(SIMULATE)/tlb.c $(SIMULATE)/level.c src/qemu-plugin/ram.c $(METRICS)
$(BUILD)/tests/test_predictor: $(SIMULATE)/predictor.c $(METRICS)
$(BUILD)/tests/test_strings: src/qemu-plugin/strings.c src/qemu-plugin/ram.c $(METRICS)
ESTIMATE_TRIAL := $(filter-out %/main.c %/object.c,$(ESTIMATE_SOURCES)) \
	$(wildcard src/bpf-estimate/*.h) tests/c/bpf_machine.c tests/c/fuzz_estimate.c
$(BUILD)/tests/test_estimate $(BUILD)/tests/fuzz_estimate: $(ESTIMATE_TRIAL)
$(BUILD)/tests/test_estimate $(BUILD)/tests/fuzz_estimate: TEST_LIBS := -ljansson -lbpf
$(BUILD)/tests/test_trace: $(TRACE_SOURCES) $(GENERATED)
$(BUILD)/tests/test_trace: TEST_LIBS := $(TRACE_CFLAGS) -pthread
$(BUILD)/tests/fuzz_events: $(filter-out %/main.c,$(wildcard src/trace/events/*))
$(BUILD)/tests/fuzz_events: TEST_LIBS := -ljansson
$(BUILD)/tests/test_%: tests/c/test_%.c $(wildcard src/*/*.h src/*/*/*.h)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(SANITIZE) -o $@ $(filter %.c,$^) -lcmocka -lm $(TEST_LIBS)

$(BUILD)/tests/fuzz_%: tests/c/fuzz_%.c
	@mkdir -p $(@D)
	$(CLANG) $(ALL_CFLAGS) $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter %.c,$^) -lm $(TEST_LIBS)

# make fuzz-estimate, and so on. What it has learnt is kept for the next time.
FUZZ_SECONDS ?= 600
FUZZ_INPUT := -max_len=448
fuzz-events: FUZZ_INPUT := -max_len=2048 -seed_inputs=src/trace/kerndrift.events
fuzz-%: $(BUILD)/tests/fuzz_%
	mkdir -p $<.corpus && $< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -len_control=0 \
		$(FUZZ_INPUT) -artifact_prefix=$<. $<.corpus

# The harness with Linux's BPF samples, which tests/support/bpf_samples_build.py compiles first.
SAMPLE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/c/sample_*.c))
$(SAMPLE_OBJECTS): $(BUILD)/samples/built-from $(BUILD)/tests/c/rare_branch.bpf.o
$(SAMPLE_OBJECTS): ALL_CFLAGS += -Wa,-I$(BUILD)
$(BUILD)/samples/kerndrift-bench: $(BENCH_OBJECTS) $(SAMPLE_OBJECTS)
	$(LINK_STATIC) $(BENCH_LIBS)

test-programs: all $(addprefix $(BUILD)/tests/,kerndrift-bench kerndrift-bench.map probe-user habits \
	padded/kerndrift-bench padded/kerndrift-bench.map)

test: $(UNIT_TESTS)
	@set -e; for unit in $^; do $$unit; done

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund --silent
	@touch $@

lint: node_modules/.installed $(GENERATED)
	clang-format --dry-run -Werror $(C_FILES) $(FORMATTED_ONLY)
	printf '%s\n' $(filter-out %.bpf.c,$(filter %.c,$(C_FILES))) | \
		xargs -P 2 -I FILE clang-tidy --quiet FILE -- $(BASE_CFLAGS) $(TRACE_CFLAGS)
	clang-tidy --quiet $(filter %.bpf.c,$(C_FILES)) -- $(BPF_CFLAGS)
	shellcheck run.sh .ci/run src/kerndrift/targets/lab/scripts/*.sh
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(dir $(PYTHON))lint-imports --no-cache

dist:
	./run.sh dist

install: all
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(BUILD)/kerndrift-bench $(BUILD)/kerndrift-events
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib' $(BUILD)/libkerndrift-trace.a
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' src/trace/kerndrift-trace.h
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include/kerndrift' src/bench/mark.h

clean:
	rm -rf $(BUILD) dist

-include $(wildcard $(BUILD)/*/*/*.d $(BUILD)/*/*/*/*.d $(BUILD)/*/*/*/*/*.d)
