/* The table of ids. A kernel knows a mesh or a grid by a u64, which stands for the fields of a
 * struct of the builtin library. An id is never used twice. */
#pragma once

#include "runtime/op/dependency.h"

/* `kind` is the name of the struct. The fields start as zeros and empty arrays. `advice` is for
 * work that a later update puts out of date, and NULL if there will be none. Neither is copied. */
aj_status id_create(aj_device *device, const char *kind, const char *advice, uint64_t *out);

/* Replaces all the fields, given in the struct's order. It retains arrays and copies values.
 * Launches that tapes and graphs already hold keep the fields that they found: see dependency.h. */
aj_status id_update(uint64_t id, const aj_arg *fields, size_t count);

/* The work that is being recorded builds or refits the object. */
aj_status id_note_build(uint64_t id);

/* Does nothing for an id that is not in the table, such as 0. */
void id_drop(uint64_t id);

/* What an id stood for when it was found. It does not change. */
typedef struct {
    _Atomic size_t references;
    uint64_t id;
    aj_device *device;
    const char *kind;
    id_binding *binding; /* shared by the records of an id; may be NULL */
    size_t count;
    aj_arg fields[];
} id_record;

/* A record that is in no table, and has no id yet. NULL with the error set. */
id_record *id_record_new(aj_device *device, const char *kind, const aj_arg *fields, size_t count);

/* NULL if the id is not in the table. The caller releases the record. */
id_record *id_find(uint64_t id);

/* The record with the lowest id above `id`, or NULL. */
id_record *id_next(uint64_t id);

void id_record_release(id_record *record);

/* Whether the id was in the table at some time. */
bool id_was_issued(uint64_t id);
