#include "codegen/ir/range_formula.h"

enum {
    DEEPEST_FORMULA = 24,
    MOST_COMPARISONS = 64
};

/* What a branch's condition says: `lesser` + `gap` <= `greater`. */
typedef struct {
    ir_value lesser;
    ir_value greater;
    int64_t gap;
    bool in_use; /* while it narrows one side, it cannot narrow the other */
} comparison;

struct range_analysis {
    arena *memory;
    const ir_func *fn;
    LIST(range_node) nodes;

    /* All of this is for the region that was last asked about. */
    ir_value region;
    comparison known[MOST_COMPARISONS];
    uint32_t known_count;
    uint32_t generation;
    uint32_t *found_in; /* the generation in which each value's formula was found */
    range_formula *found;
};

range_analysis *range_analyse(arena *memory, const ir_func *fn)
{
    range_analysis *ranges = NEW(memory, range_analysis);
    ranges->memory = memory;
    ranges->fn = fn;
    ranges->generation = 1;
    ranges->found_in = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    ranges->found = NEW_ARRAY(memory, range_formula, fn->insts.count);
    PUSH(memory, &ranges->nodes, ((range_node){.is_open = true}));
    return ranges;
}

/* A range is a pair of i64, which cannot hold every u64. */
static bool has_range(ir_type type)
{
    return ir_is_integer(type) && type != IR_U64;
}

static bool narrows(const range_node *node)
{
    ir_op op = node->op;
    if (node->kind == RANGE_OPERATION)
        return op == IR_REM || op == IR_AND || op == IR_MIN || op == IR_MAX || op == IR_SHR;
    return node->kind == RANGE_AT_MOST || node->kind == RANGE_AT_LEAST || node->kind == RANGE_INDEX;
}

static range_formula add_node(range_analysis *ranges, range_node node, int operand_count)
{
    const range_node *nodes = ranges->nodes.items;
    if (ranges->nodes.count == MAX_RANGE_FORMULAS)
        return 0;
    for (int i = 0; i < operand_count; i++) {
        const range_node *operand = &nodes[i == 0 ? node.a : node.b];
        node.is_open |= operand->is_open && !narrows(&node);
    }
    for (range_formula i = ranges->nodes.count - 1; i > node.a && i > node.b; i--) {
        const range_node *old = &nodes[i];
        if (old->kind == node.kind && old->op == node.op && old->type == node.type &&
            old->a == node.a && old->b == node.b && old->root == node.root &&
            old->number == node.number)
            return i;
    }
    PUSH(ranges->memory, &ranges->nodes, node);
    return ranges->nodes.count - 1;
}

static range_formula add_leaf(range_analysis *ranges, range_kind kind, const ir_inst *inst)
{
    range_node node = {.kind = kind, .type = inst->type, .root = inst->root};
    node.number = (int64_t)inst->bits;
    return add_node(ranges, node, 0);
}

static range_formula add_unknown(range_analysis *ranges, ir_type type)
{
    range_node node = {.kind = RANGE_ANY, .type = type};
    node.is_open = ir_type_size(type) >= sizeof(int32_t);
    return add_node(ranges, node, 0);
}

static range_formula formula_of(range_analysis *ranges, ir_value value, int depth);

static range_formula combine(range_analysis *ranges, range_node node, ir_value a, ir_value b,
                             int depth)
{
    node.a = formula_of(ranges, a, depth + 1);
    node.b = b ? formula_of(ranges, b, depth + 1) : 0;
    return add_node(ranges, node, b ? 2 : 1);
}

static range_formula formula_from_definition(range_analysis *ranges, const ir_inst *inst, int depth)
{
    range_node node = {.type = inst->type};
    switch (inst->op) {
    case IR_CONSTANT:
        return add_leaf(ranges, RANGE_CONSTANT, inst);
    case IR_PARAM:
        return add_leaf(ranges, RANGE_PARAM, inst);
    case IR_DIM:
        return add_leaf(ranges, RANGE_DIM, inst);
    case IR_SHAPE:
        return add_leaf(ranges, RANGE_SHAPE, inst);
    case IR_TID:
        node.kind = RANGE_COUNTER;
        node.a = add_leaf(ranges, RANGE_DIM, inst);
        return add_node(ranges, node, 1);
    case IR_LOOP:
        node.kind = RANGE_COUNTER;
        return combine(ranges, node, inst->arg[0], 0, depth);
    case IR_INDEX:
        node.kind = RANGE_INDEX;
        return combine(ranges, node, inst->arg[0], inst->arg[1], depth);
    case IR_SELECT:
        node.kind = RANGE_EITHER;
        return combine(ranges, node, inst->arg[1], inst->arg[2], depth);
    case IR_DIVISOR:
        return formula_of(ranges, inst->arg[0], depth + 1);
    case IR_CAST:
    case IR_ADD:
    case IR_SUB:
    case IR_NEG:
    case IR_MUL:
    case IR_DIV:
    case IR_REM:
    case IR_MIN:
    case IR_MAX:
    case IR_AND:
    case IR_XOR:
    case IR_SHL:
    case IR_SHR:
        if (!has_range(ir_type_of(ranges->fn, inst->arg[0])))
            return add_unknown(ranges, inst->type);
        node.kind = RANGE_OPERATION;
        node.op = inst->op;
        return combine(ranges, node, inst->arg[0], inst->arg[1], depth);
    default:
        return add_unknown(ranges, inst->type);
    }
}

static range_formula narrow(range_analysis *ranges, const comparison *known, ir_value value,
                            range_formula own, range_formula other)
{
    range_node node = {.kind = known->lesser == value ? RANGE_AT_MOST : RANGE_AT_LEAST};
    node.type = ir_type_of(ranges->fn, value);
    node.a = own;
    node.b = other;
    node.number = known->gap;
    return add_node(ranges, node, 2);
}

static range_formula apply_comparisons(range_analysis *ranges, ir_value value,
                                       range_formula formula, int depth)
{
    for (uint32_t i = 0; i < ranges->known_count; i++) {
        comparison *known = &ranges->known[i];
        if (known->in_use || (known->lesser != value && known->greater != value))
            continue;
        ir_value other = known->lesser == value ? known->greater : known->lesser;
        bool is_new = ranges->found_in[other] != ranges->generation;
        known->in_use = true;
        range_formula theirs = formula_of(ranges, other, depth + 1);
        known->in_use = false;

        /* It was found without this comparison, and may be asked for again. */
        if (is_new && theirs && !ir_is_constant(ranges->fn, other))
            ranges->found[other] = narrow(ranges, known, other, theirs, formula);
        formula = narrow(ranges, known, value, formula, theirs);
    }
    return formula;
}

static range_formula formula_of(range_analysis *ranges, ir_value value, int depth)
{
    const ir_inst *inst = ir_at(ranges->fn, value);
    if (!has_range(inst->type))
        return 0;
    if (ranges->found_in[value] == ranges->generation)
        return ranges->found[value];
    if (depth > DEEPEST_FORMULA)
        return add_unknown(ranges, inst->type);

    /* Found before it is narrowed, so that a comparison that leads back here ends. */
    range_formula formula = formula_from_definition(ranges, inst, depth);
    ranges->found_in[value] = ranges->generation;
    ranges->found[value] = formula;
    if (inst->op != IR_CONSTANT)
        ranges->found[value] = apply_comparisons(ranges, value, formula, depth);
    return ranges->found[value];
}

static void learn_order(range_analysis *ranges, ir_value lesser, ir_value greater, int64_t gap)
{
    if (ranges->known_count < MOST_COMPARISONS && has_range(ir_type_of(ranges->fn, lesser)))
        ranges->known[ranges->known_count++] = (comparison){lesser, greater, gap, false};
}

static void learn(range_analysis *ranges, ir_value condition, bool holds, int *budget)
{
    const ir_inst *inst = ir_at(ranges->fn, condition);
    ir_value a = inst->arg[0];
    ir_value b = inst->arg[1];
    if (--*budget < 0)
        return;
    if (inst->op == IR_NOT) {
        learn(ranges, a, !holds, budget);
    } else if (inst->op == (holds ? IR_AND : IR_OR)) {
        learn(ranges, a, holds, budget);
        learn(ranges, b, holds, budget);
    } else if (inst->op == IR_LT || inst->op == IR_LE) {
        learn_order(ranges, holds ? a : b, holds ? b : a, holds == (inst->op == IR_LT));
    } else if (inst->op == (holds ? IR_EQ : IR_NE)) {
        learn_order(ranges, a, b, 0);
        learn_order(ranges, b, a, 0);
    }
}

static void enter(range_analysis *ranges, ir_value region)
{
    const ir_func *fn = ranges->fn;
    ranges->region = region;
    ranges->generation++;
    ranges->known_count = 0;
    for (; region; region = ir_at(fn, region)->region) {
        const ir_inst *opener = ir_at(fn, ir_opener(fn, region));
        int budget = MOST_COMPARISONS;
        if (opener->op == IR_IF)
            learn(ranges, opener->arg[0], ir_at(fn, region)->op == IR_IF, &budget);
    }
}

range_formula range_of(range_analysis *analysis, ir_value value, ir_value user)
{
    ir_value region = ir_at(analysis->fn, user)->region;
    if (region != analysis->region)
        enter(analysis, region);
    return formula_of(analysis, value, 0);
}

bool range_is_open(const range_analysis *analysis, range_formula formula)
{
    return analysis->nodes.items[formula].is_open;
}

void range_evaluate(const range_analysis *analysis, const ir_arguments *arguments,
                    range out[MAX_RANGE_FORMULAS])
{
    range_evaluate_nodes(analysis->nodes.items, analysis->nodes.count, arguments, out);
}

range_node *range_nodes_of(const range_analysis *analysis, uint32_t *count)
{
    *count = analysis->nodes.count;
    return analysis->nodes.items;
}

range_analysis *range_analysis_of(arena *memory, range_node *nodes, uint32_t count)
{
    range_analysis *ranges = NEW(memory, range_analysis);
    ranges->nodes.items = nodes;
    ranges->nodes.count = count;
    return ranges;
}
