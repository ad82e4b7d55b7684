/* Finding what a bundle holds for a launch. For whatever it lacks, the runtime goes on from the
 * kernel's source, as it would without a bundle. */
#pragma once

#include "runtime/kernel/binary.h"
#include "runtime/kernel/bundle/contents.h"
#include "runtime/kernel/specialise.h"

/* The typed kernel's prepared kernels by target, with NULL where there is none. Raises. */
const stored_prepared **stored_prepared_of(arena *memory, const typed_kernel *of);

/* NULL unless the bundle holds the typed kernel for this device and these options. */
const stored_prepared *stored_prepared_for(const typed_kernel *of, const aj_device *device,
                                           const settings *in_effect);

/* A derivation that differentiates at least this much and allows these overlaps, or NULL. */
const stored_derivation *stored_cover(const stored_prepared *held, const activity *wanted);

/* These two put the prepared kernel's stored functions in the place of those that were just made.
 * They raise.
 */
void stored_adopt_primal(prepared_kernel *made);
void stored_adopt_derivation(derivation *made, prepared_kernel *of);

/* Loads the variant of a stored function. */
aj_status stored_build(kernel_binary *made);

/* Takes the status of compiling a bundled kernel's variant from its source. It warns of a success,
 * and adds to the message of a missing compiler. */
aj_status stored_explain_miss(const kernel_binary *made, aj_status status);

/* Fails if the function has no instructions to make another from. */
aj_status stored_require_instructions(const kernel_function *code, const char *purpose);
