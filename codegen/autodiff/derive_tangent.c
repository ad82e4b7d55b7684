/* From a function of a kernel to all that forward mode runs in its place. */
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/refusals.h"
#include "codegen/autodiff/tangent.h"
#include "codegen/autodiff/tangent_extrema.h"
#include "codegen/codegen.h"
#include "codegen/passes/pipeline.h"

typedef struct {
    arena *lasting;
    arena scratch;
    pipeline passes;
    const ir_func *marked;
    const ir_facts *facts;
    activity_mode mode;
    uint32_t directions;
    tangent_code *out;
} job;

static const ir_func *finish(job *j, const char *step, const ir_func *fn)
{
    return pipeline_finish(&j->passes, step, fn, j->lasting, NULL);
}

static bool writes_a_tangent(const ir_func *fn)
{
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        if (root->role == IR_ROOT_TANGENT && (root->usage & IR_WRITES))
            return true;
    }
    return false;
}

static void derive_tangent(void *context)
{
    job *j = context;
    arena *scratch = &j->scratch;
    uint32_t root_count = j->marked->roots.count;
    ir_func *fn = condition_function(scratch, j->marked, j->facts);
    fn->memory = j->lasting; /* for the names of the roots that are added */

    activity a = analyse_activity(scratch, fn, NULL, j->mode);
    if (check_differentiable(scratch, &a) != AJ_OK)
        raise_status(AJ_ERR_GRADIENT);
    require_tangent_roots(fn, &a, j->directions);
    const ir_func *result = finish(j, "forward mode", tangent_function(scratch, &a, j->directions));
    if (!writes_a_tangent(result))
        return;

    const ir_func **settling = NEW_ARRAY(j->lasting, const ir_func *, root_count);
    for (uint32_t i = 0; i < root_count; i++) {
        const ir_func *means = settle_ties(scratch, &a, (int32_t)i, j->directions);
        settling[i] = means ? finish(j, "settling ties", means) : NULL;
    }
    *j->out = (tangent_code){result, settling};
}

aj_status codegen_tangent(arena *memory, const ir_func *marked, const ir_facts *facts, bool cut,
                          uint32_t directions, tangent_code *out)
{
    job j = {
        .lasting = memory, .marked = marked, .facts = facts, .directions = directions, .out = out};
    j.mode = cut ? ACTIVITY_TANGENT_CUT : ACTIVITY_TANGENT;
    *out = (tangent_code){0};
    aj_status status = attempt(derive_tangent, &j);
    pipeline_free(&j.passes);
    arena_free(&j.scratch);
    return status;
}
