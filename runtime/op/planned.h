/* Launching the steps of a loop plan, with their temporaries. */
#pragma once

#include "runtime/kernel/planned.h"

/* Hands each step to `launch`. `*launched` stays false if the binary should run itself. */
aj_status launch_planned(const kernel_binary *found, const ir_arguments *arguments,
                         binary_launcher launch, bool *launched);
