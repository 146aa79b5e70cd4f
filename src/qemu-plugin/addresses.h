/* How often each instruction ran in the samples, for a listing by source line. */
#ifndef KERNDRIFT_ADDRESSES_H
#define KERNDRIFT_ADDRESSES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Off unless asked for: every block then takes the slow path. */
extern bool addresses_wanted;

void addresses_add(uint64_t address, double times);
/* Multiply every count: by zero to forget them, by minus one to take them off what follows. */
void addresses_scale(double factor);
/* As a JSON array of [address, function, mean]. */
void addresses_write(FILE *out, size_t samples);

#endif
