/* A snippet's C++ text as tokens, after its #if directives. */
#pragma once

#include "support/arena.h"

typedef enum {
    CXX_END,
    CXX_WORD,
    CXX_NUMBER,
    CXX_SYMBOL
} cxx_kind;

typedef struct {
    cxx_kind kind;
    const char *text;
} cxx_token;

/* The last token is a CXX_END. For a GPU, __CUDA_ARCH__ is that of the oldest one, whose code runs
 * on all. Raises AJ_ERR_UNSUPPORTED, with a message that names what it cannot read. */
const cxx_token *snippet_tokens(arena *memory, const char *code, bool for_gpu);
