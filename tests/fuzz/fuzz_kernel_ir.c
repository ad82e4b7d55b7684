/* A libFuzzer target: any text is refused with a message, or lowers to SSA that verifies. */
#include <stdio.h>
#include <stdlib.h>

#include "codegen/front/front.h"
#include "codegen/ir/verify.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void verify_function(void *fn)
{
    ir_verify(fn, "lowering");
}

static void expect_no_bug(aj_status status)
{
    if (status == AJ_ERR_INTERNAL || (status != AJ_OK && !*aj_last_error())) {
        (void)fprintf(stderr, "%s\n", aj_last_error());
        abort();
    }
}

static void lower_kernel(const program *parsed, const kernel_info *kernel)
{
    arena memory = {0};
    const ir_func *fn = NULL;
    aj_status status = front_lower(&memory, parsed, kernel, NULL, &fn);
    if (status == AJ_OK)
        status = attempt(verify_function, (void *)fn);
    expect_no_bug(status);
    arena_free(&memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    program *parsed = NULL;
    expect_no_bug(program_parse("fuzz.aj", (const char *)data, size, &parsed));
    for (uint32_t i = 0; parsed && i < program_kernel_count(parsed); i++)
        lower_kernel(parsed, program_kernel(parsed, i));
    program_free(parsed);
    return 0;
}
