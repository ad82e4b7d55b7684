/* Sums that are gathered beside their array, and added to it by a launch of their own. */
#include "codegen/block/block.h"
#include "codegen/codegen.h"
#include "codegen/front/type.h"
#include "codegen/ir/collisions.h"
#include "codegen/ir/liveness.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"
#include "codegen/sums/fixed_point.h"
#include "codegen/sums/staging.h"
#include "codegen/sums/turns.h"

typedef struct {
    arena *lasting;
    arena scratch;
    const ir_func *given;
    ir_func *fn; /* the same, in order where it must be, and with the staging roots */
    bool order_free;
    LIST(staged_sum) staged;
    launch_steps *out;
} job;

/* ------------------------------------------------------------------------------------ planning */

static const staged_sum *staging_of(const job *j, const ir_inst *inst)
{
    for (uint32_t i = 0; i < j->staged.count && inst->op == IR_ACCUMULATE; i++) {
        if (j->staged.items[i].root == inst->root && j->staged.items[i].type == inst->type)
            return &j->staged.items[i];
    }
    return NULL;
}

static void plan_staging(job *j)
{
    const bool *can_wait = ir_find_late_sums(&j->scratch, j->fn, 0);
    int *meets = NEW_ARRAY(&j->scratch, int, j->fn->roots.count); /* 0 if it is not known yet */
    for (ir_value v = 1; v < j->fn->insts.count; v++) {
        const ir_inst *add = ir_at(j->fn, v);
        if (add->op != IR_ACCUMULATE || !ir_is_float(add->type) || staging_of(j, add))
            continue;
        uint32_t alias = j->fn->roots.items[add->root].facts.alias;
        if (j->order_free && !meets[alias])
            meets[alias] = meeting_axes(&j->scratch, j->fn, alias) ? 1 : -1;
        if (!can_wait[alias] || (meets[alias] <= 0 && !ir_is_half(add->type)))
            continue;

        staged_sum sum = staging_add(j->lasting, j->fn, add, meets[alias] > 0);
        PUSH(&j->scratch, &j->staged, sum);
    }
}

/* --------------------------------------------------------------------------------------- steps */

static void add_step(job *j, const ir_func *fn, int32_t over, bool is_rehearsal)
{
    /* Which roots are constant decides what the passes may merge. */
    ir_func *step = ir_clone(&j->scratch, fn);
    ir_find_usage(step);
    ir_facts *facts = NEW_ARRAY(&j->scratch, ir_facts, step->roots.count);
    for (uint32_t i = 0; i < step->roots.count; i++)
        facts[i] = step->roots.items[i].facts;
    step->ordered_axes = 0;

    launch_step made = {.over = over, .is_rehearsal = is_rehearsal};
    or_raise(codegen_specialise(j->lasting, step, facts, step->rank, 0, &made.fn));
    PUSH(j->lasting, j->out, made);
}

/* Gives the word, with the bytes of `earlier` if there is one. */
static ir_value offer_magnitude(ir_func *fn, const staged_sum *sum, const ir_inst *add,
                                ir_value earlier, bool waits)
{
    ir_value word = staged_offer(fn, sum, cell_of(add), ir_wide_addend(fn, add));
    if (earlier)
        word = ir_binary(fn, IR_OR, earlier, word);
    cell at = staged_magnitude_cell(fn, sum, cell_of(add));
    ir_op op = sum->is_packed ? IR_ATOMIC_MAX_BYTES : IR_ATOMIC_MAX;
    if (!waits)
        ir_write(fn, op, at.address, at.offset, word);
    return word;
}

static rewriter begin_step(job *j)
{
    rewriter r = rewrite_begin(&j->scratch, j->fn);
    for (uint32_t i = 0; i < r.to->roots.count; i++)
        r.to->roots.items[i].constant = false;
    return r;
}

static void add_rehearsal(job *j)
{
    const ir_func *fn = j->fn;
    liveness live = liveness_begin(&j->scratch, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const staged_sum *sum = staging_of(j, ir_at(fn, v));
        if (sum && sum->magnitudes != IR_NO_ROOT)
            liveness_keep(&live, v);
    }
    if (!live.found_count)
        return;

    /* A write that is kept may need others in its turn, so then they all are. */
    bool keeps_writes = liveness_reads_own_writes(&j->scratch, &live);

    ir_value *earlier = NEW_ARRAY(&j->scratch, ir_value, fn->insts.count);
    bool *waits = NEW_ARRAY(&j->scratch, bool, fn->insts.count);
    for (uint32_t i = 0; i < j->staged.count; i++)
        staged_pair_offers(&j->scratch, fn, &j->staged.items[i], earlier, waits);

    rewriter r = begin_step(j);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_inst inst = rewrite_operands(&r, v);
        const staged_sum *sum = staging_of(j, &inst);
        bool writes = ir_usage_of(inst.op) & IR_WRITES;
        bool is_read = writes && ir_shared_usage(fn, inst.root) & (IR_READS | IR_ATOMICS);
        if (sum && sum->magnitudes != IR_NO_ROOT)
            r.map[v] = offer_magnitude(r.to, sum, &inst, r.map[earlier[v]], waits[v]);
        else if (writes && (sum || !is_read || !keeps_writes))
            r.map[v] = ir_constant(r.to, inst.type, 0);
        else if (inst.op != IR_PRINT)
            rewrite_copy(&r, v);
    }
    add_step(j, pass_dce(&j->scratch, r.to), IR_NO_ROOT, true);
}

static void add_to_staging(ir_func *fn, const staged_sum *sum, const ir_inst *add)
{
    cell at = staged_sum_cell(fn, sum, cell_of(add));
    ir_value term = ir_wide_addend(fn, add);
    if (sum->magnitudes == IR_NO_ROOT) {
        ir_write(fn, IR_ACCUMULATE, at.address, at.offset, term);
        return;
    }

    ir_value words[MOST_WORDS];
    fixed_from_float(fn, term, staged_magnitude(fn, sum, cell_of(add)), !sum->is_packed, words);
    for (uint32_t i = 0; i < fixed_words(sum->type); i++)
        ir_write(fn, IR_ACCUMULATE, at.address, at.offset + i * sizeof(int64_t), words[i]);
}

static void add_main_step(job *j)
{
    rewriter r = begin_step(j);
    for (ir_value v = 1; v < j->fn->insts.count; v++) {
        ir_inst inst = rewrite_operands(&r, v);
        const staged_sum *sum = staging_of(j, &inst);
        if (sum)
            add_to_staging(r.to, sum, &inst);
        else
            rewrite_copy(&r, v);
    }
    add_step(j, r.to, IR_NO_ROOT, false);
}

/* What a cell becomes. */
typedef struct {
    ir_value has_terms;
    ir_value value;
} update;

/* The cell's magnitude, or else its sum. Of the elements that overlap in a cell, the first to take
 * that adds the sum. */
static ir_value take_staged_word(ir_func *fn, const staged_sum *sum, cell original)
{
    bool is_fixed = sum->magnitudes != IR_NO_ROOT;
    ir_value zero = ir_real(fn, is_fixed ? IR_U32 : IR_F32, 0);
    cell at =
        is_fixed ? staged_magnitude_cell(fn, sum, original) : staged_sum_cell(fn, sum, original);
    if (fn->roots.items[sum->root].facts.self_overlaps)
        return ir_write(fn, IR_ATOMIC_EXCHANGE, at.address, at.offset, zero);
    return is_fixed ? staged_magnitude(fn, sum, original)
                    : ir_load(fn, IR_F32, at.address, at.offset);
}

static update add_up_cell(ir_func *fn, const staged_sum *sum, cell original)
{
    ir_value taken = take_staged_word(fn, sum, original);
    ir_type wide = sum->type == IR_F64 ? IR_F64 : IR_F32;
    ir_value total = taken;
    if (sum->magnitudes != IR_NO_ROOT) {
        cell at = staged_sum_cell(fn, sum, original);
        ir_value words[MOST_WORDS];
        for (uint32_t i = 0; i < fixed_words(sum->type); i++)
            words[i] = ir_load(fn, IR_I64, at.address, at.offset + i * sizeof(int64_t));
        total = fixed_to_float(fn, wide, taken, words);
    }
    ir_value old = ir_load(fn, sum->type, original.address, original.offset);
    ir_value added = ir_cast(fn, sum->type, ir_binary(fn, IR_ADD, ir_cast(fn, wide, old), total));
    ir_value has_terms = ir_cast(fn, IR_BOOL, total);
    if (fn->roots.items[sum->root].facts.self_overlaps)
        has_terms = ir_binary(fn, IR_AND, has_terms, ir_cast(fn, IR_BOOL, taken));
    return (update){has_terms, ir_ternary(fn, IR_SELECT, has_terms, added, old)};
}

static void add_last_step(job *j, const staged_sum *sum)
{
    ir_func *fn = begin_step(j).to;
    const ir_root *root = &fn->roots.items[sum->root];
    bool shares_cells = root->facts.self_overlaps;
    fn->rank = root->ndim;
    fn->mirrored = false;
    ir_value indices[AJ_MAX_DIMS];
    for (uint32_t axis = 0; axis < root->ndim; axis++)
        indices[axis] = ir_tid(fn, axis);
    ir_value element = ir_element(fn, sum->root, indices, 0);

    /* All of the loads come first, so that they overlap. */
    const type *scalars = root->element;
    update *updates = NEW_ARRAY(&j->scratch, update, scalars->leaf_count);
    ir_value has_terms = ir_int(fn, IR_BOOL, false);
    for (uint32_t i = 0; i < scalars->leaf_count; i++) {
        if (scalars->leaves[i].scalar != sum->type)
            continue;
        updates[i] = add_up_cell(fn, sum, (cell){element, scalars->leaves[i].offset});
        has_terms = ir_binary(fn, IR_OR, has_terms, updates[i].has_terms);
    }

    /* An element is stored whole, which is quicker, unless another may hold some of its cells. */
    ir_if(fn, has_terms);
    for (uint32_t i = 0; i < scalars->leaf_count; i++) {
        if (!updates[i].value)
            continue;
        if (shares_cells)
            ir_if(fn, updates[i].has_terms);
        ir_write(fn, IR_STORE, element, scalars->leaves[i].offset, updates[i].value);
        if (shares_cells)
            ir_end(fn);
    }
    ir_end(fn);
    add_step(j, fn, sum->root, false);
}

/* Whether the trips of a parallel loop may meet, in an order that shows. */
static bool trips_may_meet(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count && fn->block.form == IR_PARALLEL_BLOCK; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_update = inst->op == IR_LOCAL_STORE && inst->bits && ir_is_float(inst->type);
        if (is_update || inst->op == IR_ACCUMULATE || ir_is_atomic(inst->op))
            return true;
    }
    return false;
}

static void stage(void *context)
{
    job *j = context;
    if (j->order_free && trips_may_meet(j->given))
        j->given = pass_widen_half(
            j->lasting, pass_promote(&j->scratch, pass_serialise(&j->scratch, j->given)));
    unsigned axes = j->order_free ? axes_to_order(&j->scratch, j->given) : 0;
    j->fn =
        axes ? pass_order_threads(&j->scratch, j->given, axes) : ir_clone(&j->scratch, j->given);
    plan_staging(j);
    if (!axes && !j->staged.count) {
        PUSH(j->lasting, j->out, ((launch_step){j->given, IR_NO_ROOT, false}));
        return;
    }
    add_rehearsal(j);
    add_main_step(j);
    for (uint32_t i = 0; i < j->staged.count; i++)
        add_last_step(j, &j->staged.items[i]);
}

aj_status codegen_stage_sums(arena *memory, const ir_func *fn, bool order_free, launch_steps *out)
{
    job j = {.lasting = memory, .given = fn, .order_free = order_free, .out = out};
    *out = (launch_steps){0};
    aj_status status = attempt(stage, &j);
    arena_free(&j.scratch);
    return status;
}
