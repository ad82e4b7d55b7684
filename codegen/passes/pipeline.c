#include "codegen/passes/pipeline.h"

#include "codegen/ir/rewrite.h"
#include "codegen/ir/verify.h"

arena *pipeline_next_arena(pipeline *p)
{
    p->turn ^= 1;
    arena_free(&p->halves[p->turn]);
    return &p->halves[p->turn];
}

void pipeline_accept(pipeline *p, const char *step, const ir_func *fn)
{
#ifdef NDEBUG
    (void)step;
#else
    ir_verify(fn, step);
#endif
    p->fn = fn;
}

void pipeline_tidy(pipeline *p)
{
    RUN(p, pass_promote);
    RUN(p, pass_dce);
    RUN(p, pass_simplify);
    RUN(p, pass_dce);
}

ir_func *pipeline_result(const pipeline *p, arena *memory)
{
    ir_verify(p->fn, "the last pass");
    ir_func *result = ir_clone(memory, p->fn);
    ir_find_usage(result);
    return result;
}

ir_func *pipeline_finish(pipeline *p, const char *step, const ir_func *fn, arena *memory,
                         const ir_func **marked)
{
    pipeline_accept(p, step, fn);
    RUN(p, pass_promote);
    RUN(p, pass_dce);
    if (marked)
        *marked = pipeline_result(p, memory);
    RUN(p, pass_strip);
    pipeline_tidy(p);
    return pipeline_result(p, memory);
}

void pipeline_free(pipeline *p)
{
    arena_free(&p->halves[0]);
    arena_free(&p->halves[1]);
}
