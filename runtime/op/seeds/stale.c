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

static bool is_later_writer(const stale_origin *origin, const void *context)
{
    const stale_origin *reader = context;
    return origin->of_output && origin->tape != reader->tape && ran_later(origin, reader);
}

/* If a later segment overwrote an input, the sum is of values that are gone, as an output's is. */
static void follow_later_writer(const aj_array *gradient, stale_origin *reader)
{
    const stale_origin *writer = stale_find(gradient, STILL_THERE, is_later_writer, reader);
    if (!writer)
        return;
    reader->of_output = true;
    reader->last_version = writer->last_version;
    reader->found = writer->found;
}

static bool is_sampled(const stale_origin *origin, const void *unused)
{
    (void)unused;
    return origin->found.values != NULL;
}

/* If the body does not run, the gradient stays that of the earlier pass. One sample can stand for
 * both, unless one of two bodies has set the state itself. */
static void follow_earlier_pass(const aj_array *gradient, stale_origin *body)
{
    const stale_origin *earlier = stale_find(gradient, EVER_LEFT, is_sampled, NULL);
    if (!earlier || earlier->found.values == body->found.values)
        return;
    bool is_other_tape = earlier->tape != body->tape;
    bool is_doubtful = is_other_tape && earlier->may_not_run &&
                       (earlier->found.is_in_body || body->found.is_in_body);
    if (!body->found.values ||
        (is_other_tape && are_copies_of_one(earlier->found.known, body->found.known)))
        body->found = earlier->found;
    else if (!capture_current()) /* the launch has a handover, which shows whether the body ran */
        return;
    body->found.is_doubtful |= is_doubtful;
}

void origin_succeed(const aj_array *gradient, stale_origin *origin)
{
    if (!capture_current())
        origin_settle(origin);
    if (origin->of_reader && !origin->of_output)
        follow_later_writer(gradient, origin);
    if (origin->may_not_run)
        follow_earlier_pass(gradient, origin);
}

aj_status stale_note_left(aj_array *gradient, const stale_origin *origin)
{
    stale_origin own = *origin;
    origin_succeed(gradient, &own);
    if (own.found.values)
        atomic_store_explicit(&gradient->buffer->ever_sampled, true, memory_order_relaxed);
    if (capture_current())
        return captured_note_left(gradient, own);
    aj_array_retain(own.found.values); /* it may be of a part that goes */
    aj_status status = parts_note_left(gradient, &own);
    aj_array_release(own.found.values);
    return status;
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
