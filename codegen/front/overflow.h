/* Warnings of literals that are too large for their float type. They wait for the end of lowering,
 * which may start again, and may find that a literal's f32 form was only provisional. */
#pragma once

#include "codegen/front/lowering.h"

/* A finite literal here has become an infinity of this type. */
void overflow_note(lowering *l, ir_type scalar);

/* Takes back the notes of f32 at this place, and gives whether there were any. */
bool overflow_retract(lowering *l);

void overflow_warn(const lowering *l);
