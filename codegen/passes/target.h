#pragma once

#include "codegen/ir/ir.h"

const ir_func *pass_target(arena *memory, const ir_func *fn, bool is_gpu);
