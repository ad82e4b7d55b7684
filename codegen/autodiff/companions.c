#include "codegen/autodiff/companions.h"

/* The companions of a region's phis or carries, as variables. */
typedef struct {
    ir_value first;
    ir_value last;
    ir_value *variables; /* `count` for each join; 0 for those that need none */
} joins;

static ir_value *variables_of(const companions *c, const joins *of, ir_value join)
{
    return &of->variables[(size_t)(join - of->first) * c->count];
}

static joins declare_joins(const companions *c, ir_value first, ir_value last)
{
    joins made = {first, last,
                  NEW_ARRAY(c->r->to->memory, ir_value, (size_t)(last - first) * c->count)};
    for (ir_value v = first; v < last; v++) {
        for (uint32_t which = 0; which < c->count && c->needs_one(c->context, v); which++)
            variables_of(c, &made, v)[which] = ir_local(c->r->to, ir_type_of(c->r->from, v), 1);
    }
    return made;
}

static void set_joins(const companions *c, const joins *of, int operand)
{
    for (ir_value v = of->first; v < of->last; v++) {
        const ir_value *variables = variables_of(c, of, v);
        ir_value source = ir_at(c->r->from, v)->arg[operand];
        for (uint32_t which = 0; which < c->count && variables[which]; which++)
            ir_set(c->r->to, variables[which], c->get(c->context, which, source));
    }
}

static void get_joins(const companions *c, const joins *of)
{
    for (ir_value v = of->first; v < of->last; v++) {
        const ir_value *variables = variables_of(c, of, v);
        for (uint32_t which = 0; which < c->count; which++)
            c->of[which][v] = variables[which] ? ir_get(c->r->to, variables[which]) : 0;
    }
}

static void copy_if(const companions *c, ir_value branch)
{
    const ir_func *from = c->r->from;
    ir_value otherwise = ir_at(from, branch)->link;
    ir_value end = ir_end_of(from, branch);
    joins phis = declare_joins(c, end + 1, ir_next(from, branch));

    rewrite_copy(c->r, branch);
    copy_with_companions(c, branch + 1, otherwise);
    set_joins(c, &phis, 0);
    rewrite_copy(c->r, otherwise);
    copy_with_companions(c, otherwise + 1, end);
    set_joins(c, &phis, 1);
    rewrite_range(c->r, end, phis.last);
    get_joins(c, &phis);
}

static void copy_loop(const companions *c, ir_value loop)
{
    const ir_func *from = c->r->from;
    ir_value end = ir_end_of(from, loop);
    ir_value after = ir_next(from, loop);
    joins carries = declare_joins(c, loop + 1, ir_loop_body(from, loop));

    set_joins(c, &carries, 0);
    rewrite_range(c->r, loop, carries.last);
    get_joins(c, &carries);
    copy_with_companions(c, carries.last, end);
    set_joins(c, &carries, 1);
    rewrite_range(c->r, end, after);
    get_joins(c, &carries);
    for (ir_value result = end + 1; result < after; result++) {
        for (uint32_t which = 0; which < c->count; which++)
            c->of[which][result] = c->of[which][ir_at(from, result)->arg[0]];
    }
}

void copy_with_companions(const companions *c, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v = ir_next(c->r->from, v)) {
        ir_op op = ir_at(c->r->from, v)->op;
        if (op == IR_IF)
            copy_if(c, v);
        else if (op == IR_LOOP)
            copy_loop(c, v);
        else
            c->copy(c->context, v);
    }
}
