/* A launch takes the arrays that its ids stand for at that moment, and a tape or graph keeps those.
 * So each also notes which objects it relies on, and refuses to run again while one of them has
 * other arrays. The notes keep no array alive. */
#pragma once

#include "runtime/memory/array.h"
#include "support/intervals.h"

/* Which arrays an object has. It outlives the object for as long as work relies on it. */
typedef struct id_binding id_binding;

/* `advice` says what a change means and how to avoid it, and is not copied. NULL with the error
 * set. */
id_binding *binding_new(const char *advice);
id_binding *binding_retain(id_binding *of);
void binding_drop(id_binding *of); /* its object is gone */
void binding_release(id_binding *of);

typedef enum {
    USE_QUERY, /* reads what the latest build left */
    USE_BUILD  /* builds or refits, whatever was there before */
} object_use;

/* These two tell the tape and the graph that this thread is recording, if any. A NULL binding
 * is that of an object whose arrays never change. */
aj_status binding_note_use(id_binding *of, object_use how);
aj_status binding_change(id_binding *of, const aj_arg *fields, size_t count);

/* Start from {0}. */
typedef struct {
    struct dependency *first;
    interval_set index;
} dependency_set;

/* Fails if the work is out of date, with a message that starts with `refusal`. Otherwise the
 * thread's tape and graph come to rely on the same. */
aj_status dependencies_check(const dependency_set *set, const char *refusal);

/* The second half of that alone. */
aj_status dependencies_pass_on(const dependency_set *set);

/* Whether the work is out of date only in live objects that it merely queries. */
bool dependencies_need_rebinding(const dependency_set *set);

void dependencies_clear(dependency_set *set);
