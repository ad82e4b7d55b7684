/* Finding what a bundle holds for a launch. For whatever it lacks, the runtime goes on from the
 * kernel's source, as it would without a bundle. */
#pragma once

#include "runtime/bundle/contents.h"
#include "runtime/instance.h"
#include "runtime/variant.h"

/* The types that an instance's binaries depend on: its parameters', and then the library's structs
 * that its ids stand for. NULL past the last one. */
const type *stored_type_at(const instance *of, uint32_t index);

/* The instance's forms by target, with NULL where there is none. Raises. */
const stored_form **stored_forms_of(arena *memory, const instance *of);

/* NULL unless the bundle holds the instance for this device and these options. */
const stored_form *stored_form_for(const instance *of, const aj_device *device,
                                   const settings *in_effect);

/* A derivation that differentiates at least this much and allows these overlaps, or NULL. */
const stored_derivation *stored_cover(const stored_form *held, const activity *wanted);

/* These two put the form's stored routines in the place of those that were just made. They raise.
 */
void stored_adopt_forward(form *made);
void stored_adopt_derivation(derivation *made, form *of);

/* Loads the variant of a stored routine. */
aj_status stored_build(variant *made);

/* Takes the status of compiling a bundled kernel's variant from its source. It warns of a success,
 * and adds to the message of a missing compiler. */
aj_status stored_explain_miss(const variant *made, aj_status status);

/* Fails if the routine's function has no instructions to make another from. */
aj_status stored_require_instructions(const routine *code, const char *purpose);
