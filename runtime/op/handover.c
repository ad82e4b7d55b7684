#include "runtime/op/handover.h"

#include <math.h>
#include <string.h>

#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "support/memory.h"

enum {
    SAMPLE_ELEMENTS = 1024
};

/* Sums whose order varies make a second run differ from the first. The first bound is relative to
 * the distance between the two tapes' starts, and the second to the size of the values. */
static const double NEAR = 1e-3;
static const double ROUNDING = 1e-4;

static aj_status thin_out(const layout *whole, layout *out)
{
    ir_array view = whole->view;
    for (int64_t count = whole->count; count > SAMPLE_ELEMENTS;) {
        uint32_t longest = 0;
        for (uint32_t axis = 1; axis < whole->ndim; axis++)
            longest = view.shape[axis] > view.shape[longest] ? axis : longest;
        count /= view.shape[longest];
        view.shape[longest] = (view.shape[longest] + 2) / 3; /* odd, for data in pairs or rows */
        view.strides[longest] *= 3;
        count *= view.shape[longest];
    }
    return layout_make(out, view.data, whole->element_size, whole->ndim, view.shape, view.strides);
}

aj_status sample_take(const aj_array *array, const layout *where, sample *out)
{
    aj_array *spread = NULL;
    TRY(thin_out(where, &out->where));
    TRY(array_in(array->buffer, array->type, &out->where, &spread));
    tangent_mode *tangents = tangent_pause();
    aj_status status = elements_clone(spread, array->device, &out->values);
    tangent_resume(tangents);
    aj_array_release(spread);
    return status;
}

aj_status handover_begin(handover *out, aj_array *found_by_other, aj_array *found,
                         const aj_array *gradient)
{
    *out = (handover){.found_by_other = aj_array_retain(found_by_other),
                      .found = aj_array_retain(found)};
    tangent_mode *tangents = tangent_pause();
    aj_status status = elements_clone(gradient, gradient->device, &out->leftover);
    tangent_resume(tangents);
    return status;
}

void handovers_release(handover *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        aj_array_release(list[i].found_by_other);
        aj_array_release(list[i].found);
        aj_array_release(list[i].left);
        aj_array_release(list[i].leftover);
        aj_array_release(list[i].gradient);
    }
}

/* ------------------------------------------------------------------------------------- deciding */

/* Between the floats of two samples, of which the second may be NULL for zeros. What is not finite
 * counts only if the other is. */
static aj_status distance(const aj_array *a, const aj_array *b, double *out)
{
    const type *element = a->type;
    size_t bytes = layout_bytes(&a->layout);
    char *host = mem_alloc(2 * bytes);
    aj_status status = host ? elements_read(a, host) : AJ_ERR_MEMORY;
    if (status == AJ_OK && b)
        status = elements_read(b, host + bytes);
    *out = 0;
    for (size_t start = 0; start < bytes && status == AJ_OK; start += element->size) {
        for (uint32_t i = 0; i < element->leaf_count; i++) {
            ir_type scalar = element->leaves[i].scalar;
            const char *first = host + start + element->leaves[i].offset;
            if (!ir_is_float(scalar))
                continue;
            double x = ir_to_double(scalar, ir_read_scalar(scalar, first));
            double y = ir_to_double(scalar, ir_read_scalar(scalar, first + bytes));
            if (isfinite(x) && isfinite(y))
                *out = hypot(*out, x - y);
            else if (b && (isfinite(x) || isfinite(y)))
                *out = INFINITY;
        }
    }
    mem_free(host);
    return status;
}

typedef enum {
    ENDS_THERE,
    MAY_END_THERE, /* but where it started is not known */
    ENDS_ELSEWHERE,
    UNCLEAR, /* as when the state is at rest */
    VERDICTS
} verdict;

static bool are_alike(const aj_array *a, const aj_array *b)
{
    return b && layout_bytes(&a->layout) == layout_bytes(&b->layout);
}

static aj_status compare(const handover *state, verdict *out)
{
    const aj_array *goal = state->found_by_other;
    *out = UNCLEAR;
    if (!are_alike(goal, state->left))
        return AJ_OK;
    double size = 0;
    double miss = 0;
    TRY(distance(goal, NULL, &size));
    TRY(distance(goal, state->left, &miss));
    double way = size;
    bool knows_start = are_alike(goal, state->found);
    if (knows_start)
        TRY(distance(goal, state->found, &way));
    if (isinf(miss) || miss > NEAR * way)
        *out = ENDS_ELSEWHERE;
    else if (way > 0 && miss <= ROUNDING * size)
        *out = knows_start ? ENDS_THERE : MAY_END_THERE;
    return AJ_OK;
}

/* An array that cannot tell goes with those that can. One that ends elsewhere may be scratch. */
aj_status handovers_decide(handover *list, size_t count)
{
    bool occurs[VERDICTS] = {0};
    for (size_t i = 0; i < count; i++) {
        verdict found = UNCLEAR;
        TRY(compare(&list[i], &found));
        occurs[found] = true;
        list[i].is_seed = found != ENDS_ELSEWHERE;
    }
    if (occurs[ENDS_THERE] || (occurs[MAY_END_THERE] && !occurs[ENDS_ELSEWHERE]))
        return AJ_OK;
    bool is_unclear = occurs[MAY_END_THERE] || !occurs[ENDS_ELSEWHERE];
    for (size_t i = 0; i < count; i++) {
        bool is_zero = true;
        if (is_unclear && list[i].is_seed)
            TRY(elements_are_zero(list[i].leftover, &is_zero));
        if (!is_zero)
            return fail(AJ_ERR_GRADIENT,
                        "an output's gradient holds what another tape's backward left, and the "
                        "values do not show whether that tape held the next segment or an earlier "
                        "step; give backward that output's gradient, or zero it");
        list[i].is_seed = false;
    }
    return AJ_OK;
}

typedef struct {
    size_t count;
    handover list[];
} restore_step;

static aj_status restore(handover *list, size_t count)
{
    TRY(handovers_decide(list, count));
    for (size_t i = 0; i < count; i++) {
        bool is_zero = true;
        if (list[i].is_seed)
            TRY(list[i].gradient ? elements_copy(list[i].gradient, list[i].leftover)
                                 : elements_are_zero(list[i].leftover, &is_zero));
        if (!is_zero)
            return fail(AJ_ERR_GRADIENT,
                        "a graph's backward pass has cleared what the tape after a checkpoint "
                        "passed back; give that backward the state's gradient as a seed");
    }
    return AJ_OK;
}

static aj_status run_restore_step(void *payload)
{
    restore_step *step = payload;
    return restore(step->list, step->count);
}

aj_status handovers_restore(handover *list, size_t count)
{
    if (!count || !capture_current())
        return restore(list, count);
    for (size_t i = 0; i < count; i++) {
        TRY(capture_keep(list[i].found_by_other));
        TRY(capture_keep(list[i].found));
        TRY(capture_keep(list[i].left));
    }
    restore_step *step = capture_step(NULL, run_restore_step, sizeof *step + count * sizeof *list);
    if (!step)
        return AJ_ERR_MEMORY;
    step->count = count;
    memcpy(step->list, list, count * sizeof *list);
    return AJ_OK;
}
