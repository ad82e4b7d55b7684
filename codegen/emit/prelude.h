/* The primitives that generated code calls, taken on demand from the .inc files under builtins/.
 * A compiler reads only what the kernel uses, which is most of why compiling is quick.
 *
 * A line that starts with "//@" opens a section and lists the names that it defines. Each starts
 * with "aj_". Text before a file's first section is never emitted.
 *
 *     //@ aj_twice_$T for i32 f32
 *     AJ_INLINE $T aj_twice_$T($T a) { return aj_add_$T(a, a); }
 *
 * With "for", the section exists once per scalar type. $T then stands for that type, $I and $U for
 * the signed and unsigned integers of its size, and $N for its size in bits. */
#pragma once

#include "support/text.h"

/* Appends each section under `folder` ("cpu/") or "common/" that `code` names, or that such a
 * section names, once, and after those that it needs. Comments name nothing. */
void prelude_append(text *out, const char *folder, const char *code);
