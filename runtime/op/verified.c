#include "runtime/op/verified.h"

#include <inttypes.h>

#include "runtime/op/capture.h"
#include "support/number_text.h"
#include "support/shape_text.h"

enum {
    MOST_ARGUMENTS_SHOWN = 12,
    DIGITS = 7
};

static void add_arguments(const ir_func *fn, const ir_bits *params)
{
    for (uint32_t i = 0; i < fn->params.count && i < MOST_ARGUMENTS_SHOWN; i++) {
        const ir_param *param = &fn->params.items[i];
        if (ir_is_float(param->type))
            set_error(NULL, "%s, %s=%s", aj_last_error(), param->name,
                      spell_number(ir_to_double(param->type, params[i]), DIGITS).text);
        else
            set_error(NULL, "%s, %s=%" PRId64, aj_last_error(), param->name, (int64_t)params[i]);
    }
    if (fn->params.count > MOST_ARGUMENTS_SHOWN)
        set_error(NULL, "%s, ...", aj_last_error());
}

aj_status verified_launch_finish(const kernel_function *code, const launch_spec *spec,
                                 aj_status status)
{
    if (status == AJ_OK && !capture_current())
        status = spec->device->backend->synchronize(spec->device);
    if (status != AJ_ERR_FAULT)
        return status;

    int64_t dim[AJ_MAX_DIMS];
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        dim[axis] = spec->dim[axis];
    set_error(NULL, "%s\n  in %slaunch %" PRIu64 " of '%s', with dim=%s", aj_last_error(),
              function_is_adjoint(code) ? "the adjoint of " : "", spec->number,
              code->prepared->typed->kernel->info->name, spell_shape(dim, spec->rank).text);
    add_arguments(code->prepared->fn, spec->params);
    return status;
}
