/* Groups the accesses that share an address, a kind and a type, such as those of a vec3, so that
 * they can move whole vectors. Loads rise to the first of their group and writes sink to the last.
 *
 * Invariant: no access moves past a conflicting one, or out of its straight stretch of code. */
#include "codegen/emit/simd_internal.h"

enum {
    MAX_OPEN_GROUPS = 32,
    MAX_FIELDS = 64
};

typedef struct {
    ir_value first;
    ir_value last;
    uint64_t fields;  /* a bit for each member's scalar, counted from the address */
    uint64_t written; /* of loads: the scalars that have been written since the first */
} open_group;

typedef struct {
    simd_emitter *e;
    open_group open[MAX_OPEN_GROUPS];
    uint32_t count;
} grouper;

/* The scalars of `type` that an access overlaps. Those past the limit share the last bit. */
static uint64_t fields_of(const ir_inst *access, ir_type type)
{
    uint64_t size = ir_type_size(type);
    uint64_t last = (access->bits + ir_type_size(access->type) - 1) / size;
    uint64_t fields = 0;
    for (uint64_t field = access->bits / size; field <= last; field++)
        fields |= (uint64_t)1 << (field < MAX_FIELDS ? field : MAX_FIELDS - 1);
    return fields;
}

static uint32_t alias_of(const ir_func *fn, const ir_inst *access)
{
    return fn->roots.items[access->root].facts.alias;
}

static bool can_join(const ir_func *fn, const open_group *group, const ir_inst *access)
{
    const ir_inst *first = ir_at(fn, group->first);
    return first->op == access->op && first->type == access->type &&
           first->arg[0] == access->arg[0] && !((first->flags ^ access->flags) & SIMD_OWNED) &&
           !(fields_of(access, first->type) & (group->fields | group->written));
}

/* Notes that the group's members, present or future, would have to move past `access`. Returns
 * whether the group can stay open. */
static bool pass_over(const ir_func *fn, open_group *group, const ir_inst *access)
{
    const ir_inst *first = ir_at(fn, group->first);
    bool commute = first->op == access->op && access->op != IR_STORE &&
                   !((first->flags | access->flags) & SIMD_OWNED);
    if (commute || alias_of(fn, first) != alias_of(fn, access))
        return true;
    if (first->arg[0] != access->arg[0])
        return false;
    if (first->op != IR_LOAD)
        return !(fields_of(access, first->type) & group->fields);
    group->written |= fields_of(access, first->type);
    return true;
}

static void pass_others(grouper *g, ir_value group, const ir_inst *access)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < g->count; i++) {
        if (g->open[i].first == group || pass_over(g->e->fn, &g->open[i], access))
            g->open[kept++] = g->open[i];
    }
    g->count = kept;
}

static void join(grouper *g, open_group *group, ir_value v)
{
    value_info *values = g->e->values;
    const ir_inst *access = ir_at(g->e->fn, v);
    ir_value first = group->first;
    ir_value previous = group->last;
    values[previous].next = v;
    group->last = v;
    group->fields |= fields_of(access, access->type);
    if (access->op == IR_LOAD) {
        pass_others(g, first, access);
        return;
    }
    /* The earlier members now happen here too. */
    values[previous].group = 0;
    values[v].group = first;
    for (ir_value member = first; member; member = values[member].next)
        pass_others(g, first, ir_at(g->e->fn, member));
}

static void place(grouper *g, ir_value v)
{
    const ir_inst *access = ir_at(g->e->fn, v);
    for (uint32_t i = g->count; i-- > 0;) {
        if (can_join(g->e->fn, &g->open[i], access)) {
            join(g, &g->open[i], v);
            return;
        }
    }
    g->e->values[v].group = v;
    pass_others(g, v, access);
    if (g->count == MAX_OPEN_GROUPS)
        g->count = 0;
    g->open[g->count++] =
        (open_group){.first = v, .last = v, .fields = fields_of(access, access->type)};
}

void simd_group_accesses(simd_emitter *e)
{
    grouper g = {.e = e};
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        ir_op op = ir_at(e->fn, v)->op;
        if (ir_is_atomic(op) || ir_opens_region(op) || op == IR_ELSE || op == IR_END)
            g.count = 0;
        if (!ir_is_access(op))
            continue;
        if (ir_is_atomic(op) || e->serial || e->values[v].in_register || e->values[v].line)
            e->values[v].group = v;
        else
            place(&g, v);
    }
}
