/* All that differs between architectures. Each has one header, with the same names. */
#ifndef KERNDRIFT_ARCH_H
#define KERNDRIFT_ARCH_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#include "x86_64.h"
#elif defined(__aarch64__)
#include "arm64.h"
#else
#error "kerndrift-bench supports x86-64 and arm64"
#endif

#endif
