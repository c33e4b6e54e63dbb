/*
 * harness.h
 *	  For libFuzzer targets whose parser rejects bad input with bad_setting().
 */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include "postgres_fe.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Gives parse() the input as a string, and is false if it called bad_setting(). */
extern bool is_accepted(void (*parse)(char *text), const uint8_t *data, size_t size);

#endif
