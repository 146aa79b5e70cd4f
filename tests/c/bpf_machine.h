/* A plain BPF interpreter that counts instructions, to hold the estimator against. */
#ifndef KERNDRIFT_TESTS_BPF_MACHINE_H
#define KERNDRIFT_TESTS_BPF_MACHINE_H

#include "../../src/bpf-estimate/code.h"

/*
 * Run function 0, with helpers that return numbers drawn from `seed`. A function's prologue and
 * every instruction cost 1. Returns -1 if it runs long, or does what a verifier would refuse.
 */
long interpret(const struct code *code, uint64_t seed);

/* Make a program of any bytes, estimate it, and abort if a run lies outside the estimate. */
struct trial {
	bool valid, bounded;
	int runs;
	long longest;
};
struct trial try_estimator(const uint8_t *bytes, size_t size);

#endif
