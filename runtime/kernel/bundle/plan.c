#include "runtime/kernel/bundle/plan.h"

#include "codegen/passes/bounds.h"
#include "runtime/kernel/bundle/select.h"
#include "runtime/memory/array.h"

/* What a variant assumes, from the most to the least. */
typedef enum {
    ASSUME_IN_RANGE = 1 << 0,   /* as the next, and the range test proves all that it can */
    ASSUME_CONTIGUOUS = 1 << 1, /* as the next, and arrays are contiguous and not wide */
    ASSUME_APART = 1 << 2,      /* no array overlaps, and the launch has the kernel's rank */
    ASSUME_NOTHING = 1 << 3,

    FOR_USUAL_WORK = ASSUME_IN_RANGE | ASSUME_CONTIGUOUS | ASSUME_APART | ASSUME_NOTHING,
    FOR_RARER_WORK = ASSUME_CONTIGUOUS | ASSUME_NOTHING,
    MOST_VARIANTS = 4
} assumption;

typedef enum {
    OVERLAP_NONE,
    OVERLAP_FLOATS, /* arrays that hold floats may overlap each other */
    OVERLAP_ALL
} overlap;

typedef struct {
    bundle_plan *plan;
    arena *memory;
    prepared_kernel *prepared;
    const bundle_target *target;
    build_options options;
    uint32_t rank;
    stored_prepared out;
} planner;

/* ------------------------------------------------------------------------------------- variants */

static bool is_given_to_native_code(const ir_func *fn, uint32_t root)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_POINTER && ir_at(fn, v)->root == (int32_t)root)
            return true;
    }
    return false;
}

/* The tape makes the others itself. */
static bool comes_from_caller(const ir_root *root)
{
    return root->role == IR_ROOT_ARGUMENT || root->role == IR_ROOT_GRADIENT ||
           root->role == IR_ROOT_AFTER;
}

/* As in find_facts(), roots with different roles never overlap. */
static uint32_t first_alias(const ir_func *fn, uint32_t root)
{
    const ir_root *roots = fn->roots.items;
    uint32_t first = root;
    unsigned usage = 0;
    for (uint32_t i = fn->roots.count; i-- > 0;) {
        if (roots[i].usage && roots[i].role == roots[root].role) {
            first = i;
            usage |= roots[i].usage;
        }
    }
    return usage & IR_WRITES ? first : root;
}

static ir_facts *assumed_facts(arena *memory, const ir_func *fn, assumption assumed)
{
    bool strided = assumed >= ASSUME_APART;
    ir_facts *facts = NEW_ARRAY(memory, ir_facts, fn->roots.count);
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        bool overlaps = assumed == ASSUME_NOTHING && root->usage && comes_from_caller(root);
        facts[i] = (ir_facts){
            .contiguous = !strided || !root->usage || is_given_to_native_code(fn, i),
            .wide = strided,
            .self_overlaps = overlaps && (root->usage & IR_WRITES),
            .alias = overlaps ? first_alias(fn, i) : i,
        };
    }
    return facts;
}

static stored_function plan_function(planner *p, const kernel_function *code, unsigned assumptions)
{
    stored_function out = {.fn = code->fn, .test = code->test};
    uint64_t provable = range_test_all(code->test);
    if (!provable)
        assumptions &= ~(unsigned)ASSUME_IN_RANGE;
    out.variants.items = NEW_ARRAY(p->memory, stored_variant, MOST_VARIANTS);

    for (unsigned assumed = ASSUME_IN_RANGE; assumed <= ASSUME_NOTHING; assumed <<= 1) {
        if (!(assumptions & assumed))
            continue;
        stored_variant *made = &out.variants.items[out.variants.count++];
        made->rank = assumed == ASSUME_NOTHING ? AJ_MAX_DIMS : p->rank;
        made->all_proven = assumed == ASSUME_IN_RANGE;
        compile_job job = {
            .target = p->target,
            .fn = code->fn,
            .options = p->options,
            .facts = assumed_facts(p->memory, code->fn, assumed),
            .proven = made->all_proven ? provable : 0,
            .vector_axis = p->rank - 1,
            .tuned = out.variants.count == 1 && assumed <= ASSUME_CONTIGUOUS,
            .out = made,
        };
        PUSH(p->memory, &p->plan->jobs, job);
    }
    return out;
}

/* ---------------------------------------------------------------------------------- derivations */

static bool has_floats(const planner *p, uint32_t root)
{
    return type_has_floats(p->prepared->fn->roots.items[root].element);
}

/* Nothing is differentiated yet. */
static stored_derivation new_request(const planner *p, overlap allowed, bool cut)
{
    const ir_func *fn = p->prepared->primal.fn;
    stored_derivation request = {.cut = cut};
    request.facts = NEW_ARRAY(p->memory, ir_facts, fn->roots.count);
    request.params = NEW_ARRAY(p->memory, bool, fn->params.count);
    uint32_t first = UINT32_MAX;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        bool overlaps = allowed == OVERLAP_ALL || (allowed == OVERLAP_FLOATS && has_floats(p, i));
        first = overlaps && i < first ? i : first;
        request.facts[i].alias = overlaps ? first : i;
        request.facts[i].self_overlaps = overlaps && (fn->roots.items[i].usage & IR_WRITES);
    }
    return request;
}

static activity activity_of(const stored_derivation *request)
{
    return (activity){request->facts, request->params, request->cut};
}

static derivation *derive(const planner *p, const stored_derivation *request)
{
    derivation *derived = NULL;
    activity wanted = activity_of(request);
    or_raise(derivation_get(p->prepared, &wanted, &derived));
    return derived;
}

/* Also differentiates the arrays that a tape would lend a gradient to. */
static bool is_refused(const planner *p, stored_derivation *request)
{
    for (bool lent = true; lent;) {
        const derivative *result = &derive(p, request)->result;
        if (result->refusal)
            return true;
        lent = false;
        for (uint32_t i = 0; i < p->prepared->fn->roots.count && !request->cut; i++) {
            bool carries = result->carries_gradient[i] && has_floats(p, i);
            lent |= carries && !request->facts[i].differentiated;
            request->facts[i].differentiated |= carries;
        }
    }
    return false;
}

static stored_derivation copy_request(const planner *p, stored_derivation request)
{
    const ir_func *fn = p->prepared->fn;
    request.facts = arena_copy(p->memory, request.facts, fn->roots.count, sizeof(ir_facts));
    request.params = arena_copy(p->memory, request.params, fn->params.count, sizeof(bool));
    return request;
}

/* Counts the roots, and then the parameters. */
static stored_derivation with_inputs(const planner *p, stored_derivation request, uint32_t first,
                                     uint32_t end)
{
    const ir_func *fn = p->prepared->fn;
    uint32_t roots = fn->roots.count;
    request = copy_request(p, request);
    for (uint32_t i = first; i < end; i++) {
        if (i < roots)
            request.facts[i].differentiated = has_floats(p, i);
        else
            request.params[i - roots] = ir_is_float(fn->params.items[i - roots].type);
    }
    return request;
}

/* Differentiates as many of those inputs as can be. */
static stored_derivation widen(const planner *p, stored_derivation request, uint32_t first,
                               uint32_t end)
{
    stored_derivation wider = with_inputs(p, request, first, end);
    if (!is_refused(p, &wider))
        return wider;
    if (end - first <= 1)
        return request;
    uint32_t middle = first + (end - first) / 2;
    return widen(p, widen(p, request, first, middle), middle, end);
}

static void plan_derivation(planner *p, stored_derivation request, unsigned assumptions)
{
    activity wanted = activity_of(&request);
    if (stored_cover(&p->out, &wanted) || is_refused(p, &request))
        return;
    const derivation *derived = derive(p, &request);
    request.records = derived->result.recording != NULL;
    if (request.records) {
        request.recording = plan_function(p, &derived->recording, assumptions);
        request.log_size = derived->result.log_size;
    }
    for (uint32_t i = 0; i < derived->result.stage_count; i++) {
        stored_function stage = plan_function(p, &derived->stages[i], assumptions);
        stage.reads = derived->reads[i];
        PUSH(p->memory, &request.stages, stage);
    }
    PUSH(p->memory, &p->out.derivations, request);
}

static void plan_adjoints(planner *p)
{
    uint32_t roots = p->prepared->fn->roots.count;
    uint32_t inputs = roots + p->prepared->fn->params.count;
    stored_derivation arrays = widen(p, new_request(p, OVERLAP_NONE, false), 0, roots);
    plan_derivation(p, arrays, FOR_USUAL_WORK);
    stored_derivation everything = widen(p, arrays, roots, inputs);
    plan_derivation(p, everything, FOR_RARER_WORK);

    const ownership_test *ownership = NULL;
    or_raise(ownership_test_get(p->prepared, &ownership));
    const bool *doubtful = ownership->doubtful;
    everything = copy_request(p, everything);
    for (uint32_t i = 0; doubtful && i < roots; i++)
        everything.facts[i].stores_meet = doubtful[i];
    plan_derivation(p, everything, ASSUME_NOTHING);
    for (overlap allowed = OVERLAP_FLOATS; allowed <= OVERLAP_ALL; allowed++) {
        arrays = with_inputs(p, new_request(p, allowed, false), 0, roots);
        if (!is_refused(p, &arrays))
            plan_derivation(p, widen(p, arrays, roots, inputs), ASSUME_NOTHING);
    }
}

/* For a launch that overwrites differentiated values, but passes no gradient itself. */
static void plan_cuts(planner *p)
{
    const ir_func *fn = p->prepared->primal.fn;
    stored_derivation apart = new_request(p, OVERLAP_NONE, true);
    bool overwrites = false;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        bool stored = fn->roots.items[i].usage & (IR_STORES | IR_ATOMICS);
        apart.facts[i].differentiated = stored && has_floats(p, i);
        overwrites |= stored;
    }
    if (!overwrites)
        return;
    plan_derivation(p, apart, FOR_RARER_WORK);
    plan_derivation(p, with_inputs(p, new_request(p, OVERLAP_ALL, true), 0, fn->roots.count),
                    ASSUME_NOTHING);
}

stored_prepared plan_prepared(bundle_plan *plan, typed_kernel *of, const settings *in_effect,
                              uint32_t target, bool own)
{
    planner p = {
        .plan = plan,
        .memory = &plan->contents.memory,
        .target = &plan->contents.targets.items[target],
        .options = build_options_of(in_effect),
        .rank = of->lowered->rank ? of->lowered->rank : 1,
        .out.target = target,
    };
    codegen_target machine = target_model(p.target);
    or_raise(prepared_kernel_get(of, &machine, in_effect, &p.prepared));
    for (uint32_t i = 0; i < of->kernel->info->param_count; i++)
        PUSH(p.memory, &p.out.types, of->types[i]);

    p.out.primal = plan_function(&p, &p.prepared->primal, own ? FOR_RARER_WORK : FOR_USUAL_WORK);
    if (own)
        return p.out;
    if (in_effect->of[OPTION_ENABLE_BACKWARD])
        plan_adjoints(&p);
    plan_cuts(&p);
    return p.out;
}
