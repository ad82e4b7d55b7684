#include "runtime/op/seeds/stale.h"

#include "runtime/op/elements.h"
#include "runtime/op/seeds/captured.h"
#include "runtime/op/seeds/parts.h"
#include "runtime/op/seeds/starts.h"
#include "support/memory.h"

aj_status stale_note_write(aj_array *array, write_kind kind)
{
    return capture_current() ? captured_note_write(array, kind) : parts_note_write(array, kind);
}

aj_status stale_note_left(aj_array *gradient, const stale_origin *origin)
{
    if (origin->found.values)
        atomic_store_explicit(&gradient->buffer->ever_sampled, true, memory_order_relaxed);
    return capture_current() ? captured_note_left(gradient, *origin)
                             : parts_note_left(gradient, origin);
}

stale_origin *stale_find(const aj_array *gradient, presence wanted, stale_filter accept,
                         const void *context)
{
    origin_search search = {wanted, accept, context};
    return capture_current() ? captured_find(gradient, search) : parts_find(gradient, search);
}

aj_status stale_inspect(const aj_array *gradient, const seed_rule *rule, gradient_contents *found)
{
    if (!capture_current())
        return parts_inspect(gradient, rule, found);
    found->has_seed |= captured_has_seed(gradient, is_any_origin, NULL);
    return AJ_OK;
}

aj_status stale_check(const aj_array *gradient, const seed_rule *rule)
{
    return capture_current() ? captured_check(gradient, rule) : parts_check(gradient, rule);
}

aj_status stale_clear(const aj_array *gradient, const seed_rule *rule)
{
    return capture_current() ? captured_clear(gradient, rule) : parts_clear(gradient, rule);
}

static bool has_sample(const stale_origin *origin, const void *values)
{
    return origin->found.values == values;
}

aj_status stale_keep_sample(const aj_array *gradient, const aj_array *values)
{
    for (stale_origin *origin; (origin = stale_find(gradient, STILL_THERE, has_sample, values));) {
        sample *found = &origin->found;
        aj_array *copy = NULL;
        TRY(sample_keep(found, true));
        TRY(elements_clone(values, values->device, &copy));
        aj_status status = capture_keep(copy);
        aj_array_release(capture_current() ? copy : found->values);
        TRY(status);
        found->values = copy;
        found->start = NULL;
        found->is_outdated = true;
    }
    return AJ_OK;
}

void note_reversed_values(const aj_array *values, uint64_t recording, uint64_t version)
{
    if (is_as_left_by(values->buffer, recording, version) &&
        (!capture_current() || capture_writes(values)))
        contents_set(values->buffer, contents_by(recording, CONTENTS_REVERSED));
}

/* -------------------------------------------------------------------------------------- origins */

void origin_settle(stale_origin *origin)
{
    if (origin->ran_at_launch && *origin->ran_at_launch) {
        origin->ran = *origin->ran_at_launch;
        if (origin->version_at_launch)
            origin->first_version = *origin->version_at_launch;
    }
    origin->ran_at_launch = origin->version_at_launch = NULL;
}

bool is_any_origin(const stale_origin *origin, const void *unused)
{
    (void)origin;
    (void)unused;
    return true;
}

bool is_output_of(const stale_origin *origin, const void *tape)
{
    return origin->of_output && origin->tape == *(const uint64_t *)tape;
}

aj_status refuse_unclear_seed(void)
{
    return fail(AJ_ERR_GRADIENT,
                "an output's gradient was mapped (as by numpy()), or a kernel read and wrote it, "
                "and it holds a value that the last backward left there, which may or may not be a "
                "seed; give backward the loss or the outputs' gradients, and zero the tape after "
                "each backward");
}
