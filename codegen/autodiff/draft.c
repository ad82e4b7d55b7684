#include "codegen/autodiff/draft.h"

#include "codegen/autodiff/lengths.h"
#include "codegen/ir/rewrite.h"

enum {
    LAZY_SELECT = 1 /* the `bits` of what draft_when() gives */
};

struct draft_note {
    ir_value value; /* a drafted local, load or store */
    draft_note *next;
};

/* ----------------------------------------------------------------------------------- drafting */

draft draft_begin(arena *memory, const ir_func *fn)
{
    /* A clone knows of no values to reuse, so a drafted value is never one from further on. */
    draft d = {.fn = ir_clone(memory, fn), .count = fn->insts.count};
    d.fn->is_draft = true;
    d.replacement = NEW_ARRAY(memory, ir_value, d.count);
    d.before = NEW_ARRAY(memory, draft_note *, d.count + 1);
    return d;
}

ir_value draft_present(draft *d, ir_value value)
{
    if (d->replacement[value])
        return d->replacement[value];
    return ir_emit(d->fn, *ir_at(d->fn, value));
}

void draft_replace(draft *d, ir_value value, ir_value replacement)
{
    d->replacement[value] = replacement;
    d->has_changed = true;
}

ir_value draft_when(draft *d, ir_value condition, ir_value value, ir_value otherwise)
{
    return ir_emit(d->fn, (ir_inst){.op = IR_SELECT,
                                    .type = ir_type_of(d->fn, value),
                                    .arg = {condition, value, otherwise},
                                    .bits = LAZY_SELECT});
}

static ir_value region_before(const draft *d, ir_value position)
{
    const ir_inst *inst = ir_at(d->fn, position);
    if (inst->op == IR_ELSE)
        return ir_opener(d->fn, position);
    if (inst->op != IR_END)
        return inst->region;
    const ir_inst *opener = ir_at(d->fn, inst->link);
    return opener->op == IR_IF ? opener->link : inst->link;
}

/* Gives the value that was drafted last. */
static ir_value pin(draft *d, ir_value position)
{
    draft_note *note = NEW(d->fn->memory, draft_note);
    *note = (draft_note){d->fn->insts.count - 1, d->before[position]};
    d->before[position] = note;
    d->fn->insts.items[note->value].region = position < d->count ? region_before(d, position) : 0;
    return note->value;
}

ir_value draft_local(draft *d, ir_value position, ir_type type, uint32_t cells)
{
    ir_local(d->fn, type, cells);
    return pin(d, position);
}

ir_value draft_read(draft *d, ir_value position, ir_value local, ir_value index)
{
    ir_local_load(d->fn, local, index);
    return pin(d, position);
}

void draft_write(draft *d, ir_value position, ir_value local, ir_value index, ir_value value)
{
    ir_local_store(d->fn, local, index, value);
    pin(d, position);
}

/* ------------------------------------------------------------------------------------ placing */

typedef struct {
    const draft *d;
    rewriter r;
    bool *is_needed;       /* each drafted value */
    ir_value *visited_for; /* likewise: the last position whose needs took it in */
    bool has_more_locals;
    ir_value *outlives;    /* each own value: the outermost branch that it is needed after, or 0 */
    ir_value *kept_in;     /* and the new local that takes it there */
    LIST(ir_value) placed; /* the drafted values, in order */
    ir_value
        *computed_if; /* each drafted value: the condition of the last lazy select that had it */
    ir_value *computed_as; /* and the phi that brought it out */
    ir_value condition;    /* of the lazy select that is being placed */
    draft_note **leaving;  /* each branch: the values that outlive it */
} placer;

static bool is_pinned(ir_op op)
{
    return op == IR_LOCAL || op == IR_LOCAL_LOAD;
}

static void keep_until(placer *p, ir_value value, ir_value position)
{
    const ir_func *fn = p->d->fn;
    for (ir_value region = ir_at(fn, value)->region; region && ir_at(fn, region)->link < position;
         region = ir_at(fn, region)->region) {
        ir_value opener = ir_opener(fn, region);
        if (!p->outlives[value] || opener < p->outlives[value])
            p->outlives[value] = opener;
    }
}

static void need(placer *p, ir_value value, ir_value position)
{
    const ir_inst *inst = ir_at(p->d->fn, value);
    if (inst->op == IR_CONSTANT || p->visited_for[value] == position)
        return;
    p->visited_for[value] = position;
    if (value < p->d->count) {
        keep_until(p, value, position);
        return;
    }
    p->has_more_locals |= inst->op == IR_LOCAL && !p->is_needed[value];
    p->is_needed[value] = true;
    if (inst->op == IR_LOCAL_LOAD)
        keep_until(p, value, position);
    for (int i = 0; i < (is_pinned(inst->op) ? 1 : IR_MAX_OPERANDS) && inst->arg[i]; i++)
        need(p, inst->arg[i], position);
}

static void find_needs(placer *p)
{
    const draft *d = p->d;
    for (ir_value v = 1; v < d->count; v++) {
        if (d->replacement[v])
            need(p, d->replacement[v], v);
    }
    while (p->has_more_locals) {
        p->has_more_locals = false;
        for (ir_value v = 1; v <= d->count; v++) {
            for (const draft_note *note = d->before[v]; note; note = note->next) {
                const ir_inst *inst = ir_at(d->fn, note->value);
                if (inst->op == IR_LOCAL_STORE && p->is_needed[inst->arg[0]])
                    need(p, note->value, v);
            }
        }
    }
    for (ir_value v = 1; v < d->fn->insts.count; v++) {
        if (!p->outlives[v])
            continue;
        draft_note *note = NEW(d->fn->memory, draft_note);
        *note = (draft_note){v, p->leaving[p->outlives[v]]};
        p->leaving[p->outlives[v]] = note;
    }
}

static ir_value place(placer *p, ir_value value);

/* All that the branch computes comes out of it, for the next one with the same condition. */
static ir_value place_lazily(placer *p, const ir_inst *select)
{
    ir_func *fn = p->r.to;
    ir_value condition = place(p, select->arg[0]);
    ir_value otherwise = place(p, select->arg[2]);
    ir_value zeros[IR_TYPE_COUNT] = {[IR_BOOL] = ir_int(fn, IR_BOOL, false),
                                     [IR_F32] = ir_real(fn, IR_F32, 0),
                                     [IR_F64] = ir_real(fn, IR_F64, 0)};
    uint32_t first = p->placed.count;
    ir_value outer = p->condition;
    p->condition = condition;
    ir_value branch = ir_if(fn, condition);
    ir_value value = place(p, select->arg[1]);
    ir_end(fn);
    p->condition = outer;

    for (; p->placed.count > first; p->placed.count--) {
        ir_value each = p->placed.items[p->placed.count - 1];
        ir_inst phi = {.op = IR_PHI, .type = ir_type_of(p->d->fn, each)};
        phi.arg[0] = p->r.map[each];
        phi.arg[1] = zeros[phi.type];
        if (phi.arg[1] && ir_at(fn, phi.arg[0])->region == branch &&
            !ir_is_constant(fn, phi.arg[0])) {
            p->computed_if[each] = condition;
            p->computed_as[each] = ir_emit(fn, phi);
        }
    }
    return ir_emit(fn, (ir_inst){.op = IR_PHI, .type = select->type, .arg = {value, otherwise}});
}

static ir_value place(placer *p, ir_value value)
{
    ir_func *fn = p->r.to;
    ir_value *placed = &p->r.map[value];
    if (*placed && is_in_scope(fn, *placed))
        return *placed;
    if (p->condition && p->computed_if[value] == p->condition &&
        is_in_scope(fn, p->computed_as[value]))
        return p->computed_as[value];
    if (p->kept_in[value])
        return ir_get(fn, p->kept_in[value]);

    ir_inst inst = *ir_at(p->d->fn, value);
    if (inst.op == IR_SELECT && inst.bits == LAZY_SELECT)
        return *placed = place_lazily(p, &inst);
    for (int i = 0; i < IR_MAX_OPERANDS && inst.arg[i]; i++)
        inst.arg[i] = place(p, inst.arg[i]);
    ir_value made = ir_emit(fn, inst);
    if (value < p->d->count)
        return made;
    PUSH(fn->memory, &p->placed, value);
    return *placed = made;
}

static void keep_if_needed_later(placer *p, ir_value value)
{
    if (p->kept_in[value])
        ir_set(p->r.to, p->kept_in[value], p->r.map[value]);
}

static void place_pinned(placer *p, ir_value position)
{
    static const ir_op order[] = {IR_LOCAL, IR_LOCAL_LOAD, IR_LOCAL_STORE};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        for (const draft_note *note = p->d->before[position]; note; note = note->next) {
            ir_inst inst = *ir_at(p->d->fn, note->value);
            if (inst.op != order[i] || !p->is_needed[note->value])
                continue;
            for (int k = 0; k < IR_MAX_OPERANDS && inst.arg[k]; k++)
                inst.arg[k] = place(p, inst.arg[k]);
            p->r.map[note->value] = ir_emit(p->r.to, inst);
            keep_if_needed_later(p, note->value);
        }
    }
}

/* Nothing may come between a region's edge and its phis, carries or results, nor into a rule. This
 * gives the position after such a run. */
static ir_value end_of_run(const draft *d, ir_value first)
{
    if (ir_at(d->fn, first)->op == IR_RULE)
        return ir_at(d->fn, first)->link + 1;
    ir_value v = first + 1;
    for (; v < d->count; v++) {
        ir_op op = ir_at(d->fn, v)->op;
        if (op != IR_PHI && op != IR_CARRY && op != IR_RESULT)
            break;
    }
    return v;
}

/* Makes the replacement that is due once `v` has been copied. */
static void replace(placer *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->d->fn, v);
    ir_value replaced = inst->op == IR_COTANGENT ? inst->arg[0] : v;
    bool is_due = inst->op != IR_RULE_OUTPUT && p->d->replacement[replaced];
    if (is_due)
        p->r.map[replaced] = place(p, p->d->replacement[replaced]);
    keep_if_needed_later(p, replaced);
}

static placer placer_begin(arena *memory, const draft *d)
{
    uint32_t count = d->fn->insts.count;
    placer p = {.d = d, .r = rewrite_begin(memory, d->fn)};
    p.is_needed = NEW_ARRAY(memory, bool, count);
    p.visited_for = NEW_ARRAY(memory, ir_value, count);
    p.outlives = NEW_ARRAY(memory, ir_value, count);
    p.kept_in = NEW_ARRAY(memory, ir_value, count);
    p.computed_if = NEW_ARRAY(memory, ir_value, count);
    p.computed_as = NEW_ARRAY(memory, ir_value, count);
    p.leaving = NEW_ARRAY(memory, draft_note *, d->count);
    return p;
}

ir_func *draft_finish(arena *memory, const draft *d)
{
    placer p = placer_begin(memory, d);
    find_needs(&p);
    for (ir_value first = 1, last = 0; first < d->count; first = last) {
        place_pinned(&p, first);
        for (const draft_note *note = p.leaving[first]; note; note = note->next)
            p.kept_in[note->value] = ir_local(p.r.to, ir_type_of(d->fn, note->value), 1);
        last = end_of_run(d, first);
        rewrite_range(&p.r, first, last);
        for (ir_value v = first; v < last; v++)
            replace(&p, v);
    }
    return p.r.to;
}
