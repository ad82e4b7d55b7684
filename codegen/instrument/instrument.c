/* The instrumentation pass: the walk, and what counts as an op.
 * Needs:  a function that has none of the instructions that serve only differentiation.
 * Leaves: what the tool adds. Bounds checks, ownership of cells and all else that is proven later
 *         are proven of the instrumented code, so a tool may change any value. */
#include "codegen/block/block.h"
#include "codegen/front/type.h"
#include "codegen/instrument/tool.h"
#include "codegen/passes/pipeline.h"

typedef struct {
    pipeline passes;
    instrumenter in;
} job;

static bool does_work(ir_op op)
{
    switch (op) {
    case IR_TID:
    case IR_BITCAST:
    case IR_INDEX:
    case IR_LOCAL_LOAD:
    case IR_LOCAL_STORE:
    case IR_IF:
    case IR_LOOP:
    case IR_PRINT:
    case IR_NATIVE:
        return true;
    default:
        return ir_is_arithmetic(op) || ir_is_access(op);
    }
}

/* A cast that only widens an integer for use as an index is part of indexing. */
static const bool *find_ops(arena *memory, const ir_func *fn)
{
    bool *is_op = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *user = ir_at(fn, v);
        bool converts_float = user->op == IR_CAST && ir_is_float(ir_operand_type(fn, user));
        is_op[v] |= does_work(user->op) || converts_float;
        if (user->op == IR_INDEX || user->op == IR_ELEMENT)
            continue;
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            is_op[user->arg[i]] |= ir_at(fn, user->arg[i])->op == IR_CAST;
    }
    return is_op;
}

ir_value after_joins(const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op == IR_LOOP)
        return ir_loop_body(fn, v);
    return inst->op == IR_END ? ir_next(fn, inst->link) : v + 1;
}

void copy_with_joins(instrumenter *in, ir_value v)
{
    rewrite_range(&in->r, v, after_joins(in->r.from, v));
}

int32_t add_tool_root(instrumenter *in, const char *name)
{
    ir_root root = {.name = name, .role = IR_ROOT_INSTRUMENT, .ndim = 1};
    aj_status status = type_scalar(IR_I64, &root.element);
    if (status != AJ_OK)
        raise_status(status);
    root.element_size = root.element->size;
    return ir_add_root(in->r.to, root);
}

ir_value tool_cell(instrumenter *in, int32_t root, int64_t index)
{
    ir_value position = ir_int(in->r.to, IR_I64, index);
    return ir_element(in->r.to, root, &position, 0);
}

static ir_func *pass_instrument(arena *memory, const ir_func *fn, instrumenter *in)
{
    static const tool *const tools[] = {
        [TOOL_COUNT] = &count_tool,
        [TOOL_FLIP] = &flip_tool,
        [TOOL_VERIFY] = &verify_tool,
        [TOOL_VERIFY_ADJOINT] = &verify_tool,
    };
    const tool *chosen = tools[in->which];
    in->r = rewrite_begin(memory, fn);
    in->r.to->keeps_branches = false;
    in->is_op = find_ops(memory, fn);

    chosen->begin(in);
    for (ir_value v = 1; v < fn->insts.count; v = after_joins(fn, v)) {
        in->r.to->loc = ir_at(fn, v)->loc;
        chosen->visit(in, v);
    }
    if (chosen->end)
        chosen->end(in);
    return in->r.to;
}

static void instrument(void *context)
{
    job *j = context;
    if (j->passes.fn->block.form == IR_PARALLEL_BLOCK)
        j->passes.fn = pass_serialise(j->in.lasting, j->passes.fn);
    j->in.out->subject = j->passes.fn;
    RUN_WITH(&j->passes, pass_instrument, &j->in);
    pipeline_tidy(&j->passes);
    j->in.out->fn = pipeline_result(&j->passes, j->in.lasting);
}

aj_status codegen_instrument(arena *memory, const ir_func *fn, instrument_tool which,
                             instrumented *out)
{
    job j = {.passes.fn = fn, .in = {.which = which, .lasting = memory, .out = out}};
    *out = (instrumented){0};
    aj_status status = attempt(instrument, &j);
    pipeline_free(&j.passes);
    return status;
}
