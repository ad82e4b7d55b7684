/* Small services of the operating system: time, whole reads and writes, and settings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Seconds on a clock that never goes back. */
double system_seconds(void);

/* Sleeps between two looks at something awaited since `start`. The pause grows with the wait, so
 * that it adds only a small part to it. */
void system_pause(double start);

/* Each moves exactly `size` bytes at `offset` in the file, or returns false and sets errno. */
bool system_read(int file, void *data, size_t size, size_t offset);
bool system_write(int file, const void *data, size_t size, size_t offset);

/* Reads the two numbers that start the file. Whatever is missing or is no number reads as 0. */
void system_read_numbers(const char *folder, const char *name, long long numbers[2]);

/* What aj_set_setting() gave, else the environment variable. NULL if it is unset or empty, or the
 * program is privileged. */
const char *system_setting(const char *name);

/* The environment variable as a number from 1 to `most`, or `fallback` if it is unset. Any other
 * value gives `fallback` too, and a warning: hold no lock. */
uint64_t system_number(const char *name, uint64_t most, uint64_t fallback);
