/* Merging of equal loads, so that length(x[i]) and normalize(x[i]) are seen to be of one vector.
 * Leaves: no float load whose cell the thread has loaded before, with no write or loop between. */
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/lengths.h"
#include "codegen/ir/rewrite.h"

enum {
    MOST_RECENT_LOADS = 64
};

typedef struct {
    rewriter r;
    ir_value recent[MOST_RECENT_LOADS]; /* from locals, and arrays that the function writes */
    uint32_t count;
} job;

static ir_value merge_unwritten(ir_func *fn, ir_inst load)
{
    ir_root *root = &fn->roots.items[load.root];
    root->constant = true;
    ir_value merged = ir_emit(fn, load);
    root->constant = false;
    return merged;
}

static ir_value merge_written(job *j, ir_inst load)
{
    ir_func *fn = j->r.to;
    for (uint32_t i = 0; i < MOST_RECENT_LOADS; i++) {
        const ir_inst *earlier = ir_at(fn, j->recent[i]);
        if (j->recent[i] && earlier->arg[0] == load.arg[0] && earlier->arg[1] == load.arg[1] &&
            earlier->bits == load.bits && earlier->type == load.type &&
            earlier->flags == load.flags && is_in_scope(fn, j->recent[i]))
            return j->recent[i];
    }
    return j->recent[j->count++ % MOST_RECENT_LOADS] = ir_emit(fn, load);
}

static bool may_change(const ir_func *fn, const ir_inst *write, const ir_inst *load)
{
    if (write->op == IR_LOOP || write->op == IR_NATIVE || ir_is_atomic(write->op))
        return true;
    if (ir_writes_local(write->op) || load->op != IR_LOAD)
        return write->arg[0] == load->arg[0];
    return fn->roots.items[load->root].facts.alias == fn->roots.items[write->root].facts.alias;
}

static void forget_loads(job *j, ir_inst write)
{
    for (uint32_t i = 0; i < MOST_RECENT_LOADS; i++) {
        if (may_change(j->r.to, &write, ir_at(j->r.to, j->recent[i])))
            j->recent[i] = 0;
    }
}

ir_func *pass_merge_loads(arena *memory, const ir_func *fn)
{
    job j = {.r = rewrite_begin(memory, fn)};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&j.r, v);
        } else if (inst->op == IR_LOAD && !(ir_shared_usage(fn, inst->root) & IR_WRITES)) {
            j.r.map[v] = merge_unwritten(j.r.to, rewrite_operands(&j.r, v));
        } else if ((inst->op == IR_LOAD || inst->op == IR_LOCAL_LOAD) && ir_is_float(inst->type)) {
            j.r.map[v] = merge_written(&j, rewrite_operands(&j.r, v));
        } else {
            if (inst->op == IR_LOOP || inst->op == IR_NATIVE || ir_writes_local(inst->op) ||
                ir_usage_of(inst->op) & IR_WRITES)
                forget_loads(&j, rewrite_operands(&j.r, v));
            rewrite_copy(&j.r, v);
        }
    }
    return j.r.to;
}
