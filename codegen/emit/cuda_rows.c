#include "codegen/emit/cuda_rows.h"

enum {
    SEARCH_DISTANCE = 32 /* in accumulations, so that long kernels take linear time */
};

/* An accumulation whose index on the last axis is `base` + `shift`. */
typedef struct {
    ir_value write;
    ir_value base;
    int64_t shift;
    bool taken;
} term;

typedef LIST(term) term_list;

static bool as_term(const ir_func *fn, const cuda_plan *plan, ir_value write, term *out)
{
    const ir_inst *element = ir_at(fn, ir_at(fn, write)->arg[0]);
    const ir_root *root = &fn->roots.items[element->root];
    ir_value index = element->arg[root->ndim - 1];
    const ir_variance *spread = &plan->variance[index];
    if (!root->facts.contiguous || root->facts.wide || !spread->linear || spread->step != 1)
        return false;

    const ir_inst *sum = ir_at(fn, index);
    *out = (term){.write = write, .base = index};
    if ((sum->op == IR_ADD || sum->op == IR_SUB) && ir_is_constant(fn, sum->arg[1])) {
        int64_t amount = (int32_t)ir_at(fn, sum->arg[1])->bits;
        out->base = sum->arg[0];
        out->shift = sum->op == IR_ADD ? amount : -amount;
    }
    return true;
}

static bool in_one_row(const ir_func *fn, const term *a, const term *b)
{
    const ir_inst *x = ir_at(fn, a->write);
    const ir_inst *y = ir_at(fn, b->write);
    if (a->base != b->base || x->root != y->root || x->region != y->region || x->type != y->type ||
        x->bits != y->bits)
        return false;
    for (uint32_t i = 0; i < IR_MAX_OPERANDS; i++) {
        bool is_last_axis = i + 1 == fn->roots.items[x->root].ndim;
        if (!is_last_axis && ir_at(fn, x->arg[0])->arg[i] != ir_at(fn, y->arg[0])->arg[i])
            return false;
    }
    return true;
}

static term *neighbour(const ir_func *fn, term_list terms, uint32_t centre, int side)
{
    uint32_t first = centre > SEARCH_DISTANCE ? centre - SEARCH_DISTANCE : 0;
    for (uint32_t i = first; i < terms.count && i <= centre + SEARCH_DISTANCE; i++) {
        term *other = &terms.items[i];
        if (!other->taken && other->shift == terms.items[centre].shift + side &&
            in_one_row(fn, other, &terms.items[centre]))
            return other;
    }
    return NULL;
}

/* Chains the members, left, centre and right, in the order of the code. */
static void join(cuda_plan *plan, term *const *members)
{
    for (int i = 0; i < ROW_CELLS; i++) {
        if (!members[i])
            continue;
        write_plan joined = {.method = WRITE_ROW, .place = (uint32_t)i};
        for (int j = 0; j < ROW_CELLS; j++) {
            ir_value other = members[j] ? members[j]->write : 0;
            joined.deferred |= other > members[i]->write;
            if (other < members[i]->write && other > joined.previous)
                joined.previous = other;
        }
        plan->writes[members[i]->write] = joined;
        members[i]->taken = true;
    }
}

bool plan_rows(arena *memory, const ir_func *fn, cuda_plan *plan, const bool *candidates,
               bool dry_run)
{
    term_list terms = {0};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        term found;
        if (candidates[v] && as_term(fn, plan, v, &found))
            PUSH(memory, &terms, found);
    }

    bool any = false;
    for (int wanted = 2; wanted > 0; wanted--) {
        for (uint32_t i = 0; i < terms.count; i++) {
            term *row[] = {neighbour(fn, terms, i, -1), &terms.items[i],
                           neighbour(fn, terms, i, 1)};
            if (terms.items[i].taken || (row[0] != NULL) + (row[2] != NULL) < wanted)
                continue;
            any = true;
            if (!dry_run)
                join(plan, row);
        }
    }
    return any;
}
