/* How a failed check gets from a kernel to the host. The first thread to fail claims a flag in the
 * GPU's memory and fills a record in the host's, so a wait that finds no fault copies nothing. The
 * kernel never traps, and the device stays usable. */
#pragma once

#include "codegen/emit/cuda.h"
#include "runtime/device/cuda/driver.h"

/* Start from {0}. */
typedef struct {
    cu_pointer address; /* of the cuda_fault_channel that kernels are given */
    volatile cuda_fault_record *record;
    char *message; /* of a fault whose function is gone */
} fault_channel;

struct cuda_device;

/* In the device's context. */
aj_status faults_open(struct cuda_device *device);

/* AJ_ERR_FAULT for the first fault since the last report, if there was one. */
aj_status faults_report(struct cuda_device *device);

/* Before `fn` goes away, once its launches have finished. Keeps the thread's message. */
void faults_detach(fault_channel *channel, const ir_func *fn);
