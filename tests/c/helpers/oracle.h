/* Holds the CPU backend against the interpreter, at each vector level that the machine has. */
#pragma once

#include "runtime/device/cpu/cpu.h"
#include "runtime/device/cpu/schedule.h"

/* A launch of a source's first kernel. Arrays hold small whole numbers, so that sums are exact in
 * any order, and end at a page that cannot be touched. Scalar parameters are all `scalar`. */
typedef struct {
    const char *source;
    int32_t dim[AJ_MAX_DIMS];   /* 0 past the rank */
    int64_t shape[AJ_MAX_DIMS]; /* of every array, as far as its rank goes; 0 takes the dim's */
    int64_t first_extent;       /* if not 0, that of the first array's first axis */
    int64_t spacing;            /* elements from one to the next on the last axis; 0 means 1 */
    int scalar;
    bool wide;
    bool keeps_checks;
    bool serial;
    bool overlapping;            /* the second array starts one element into the first */
    int32_t (*table)(int32_t i); /* if not NULL, gives the elements of the first array, an i32[] */
} scenario;

/* Every byte of every array must end up equal. */
void expect_as_interpreted(scenario s);

/* The same against one thread at a time, for a launch that is too long to interpret. */
void expect_as_serial(scenario s);

/* Likewise the message of the fault, which must hold `part`. */
void expect_fault_as_interpreted(scenario s, const char *part);

/* The lanes and the code, without its primitives, for AVX-512; valid until the next call. */
const char *code_of(scenario s);

/* How that code would be shared among `workers`. */
schedule schedule_of(scenario s, uint32_t workers);

/* And whether it would first trade its last axis for another. */
uint32_t swap_of(scenario s);

/* From a lowered function to one that a backend takes. */
const ir_func *specialise_for(arena *memory, const aj_device *device, const ir_func *lowered,
                              const ir_facts *facts, uint32_t rank, const ir_arguments *arguments);
