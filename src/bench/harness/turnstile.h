/*
 * Lets several kerndrift-bench processes take turns slice by slice, so that whatever the machine
 * does over seconds, it does to all of them. They share an open file and lock bytes of it.
 */
#ifndef KERNDRIFT_TURNSTILE_H
#define KERNDRIFT_TURNSTILE_H

/* Let those that wait go first, and return when this process has the machine. -1 is no file. */
void take_turn(int turnstile);

#endif
