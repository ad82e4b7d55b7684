/* For a kernel that learns an id only as it runs, such as from an array. Its launch gets every
 * object of that kind on the device: see IR_ID_ANY. */
#pragma once

#include "runtime/op/ids.h"

/* Fails unless the record has no fields yet, or those of the struct. */
aj_status id_check_fields(const id_record *record, const type *of);

/* Gives the directory, then the joined arrays of each array field. `wanted` has a bit for each
 * field, and the arrays of the others are left NULL. They are filled by ordinary copies, so tapes
 * and graphs follow them. The caller releases them, also after a failure. */
aj_status id_directory_make(const type *of, uint64_t wanted, aj_device *device, aj_array **out);

/* The same for these records, which are in order of id. */
aj_status id_directory_of(const type *of, uint64_t wanted, aj_device *device, id_record **records,
                          size_t count, aj_array **out);
