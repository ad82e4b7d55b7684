/* A launch in several steps: see codegen_stage_sums(). */
#pragma once

#include "runtime/kernel/binary.h"

/* Finds memory for the staging roots and for a rehearsal's copies, and launches each step. */
aj_status launch_staged(const kernel_binary *found, const ir_arguments *arguments);

/* Launches one of its steps, whose roots the arguments have, or adds that to the capture. */
aj_status binary_launch_step(const kernel_binary *found, const binary_step *step,
                             const ir_arguments *arguments);
