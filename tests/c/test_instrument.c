/* Op counts, fault injection and verify_fp, through the public API. */
#include <stdio.h>

#include "tests/c/helpers/api.h"

enum {
    NAME_BYTES = 16
};

static const char source[] = "kernel roots(x: f32[], y: f32[]) {\n"
                             "    let i = tid()\n"
                             "    y[i] = 2 * sqrt(x[i])\n"
                             "}\n";

typedef struct {
    aj_kernel *kernel;
    aj_launch_config config;
    aj_array *x;
    aj_array *y;
    aj_arg args[2];
} fixture;

static fixture begin(aj_device *device)
{
    fixture f = {.config = {.size = sizeof f.config, .dim = {3}}};
    aj_module *module = NULL;
    assert_ok(aj_module_create("roots.aj", source, &module));
    assert_ok(aj_module_get_kernel(module, "roots", &f.kernel));
    aj_module_release(module);
    f.x = floats_of(device, AJ_REQUIRES_GRAD, FLOATS(1, 4, 16));
    f.y = zeros_of(device, "f32", 3, AJ_REQUIRES_GRAD);
    f.args[0] = A(f.x);
    f.args[1] = A(f.y);
    return f;
}

static void finish(const fixture *f)
{
    aj_kernel_release(f->kernel);
    release_all();
}

/* The rows, as "line op count flops read written; ". */
typedef struct {
    char text[512];
} listing;

static void list_ops(const aj_op_count *ops, void *context)
{
    listing *out = context;
    size_t used = strlen(out->text);
    assert_string_equal(ops->site.file, "roots.aj");
    (void)snprintf(out->text + used, sizeof out->text - used, "%u %s %d %d %d %d; ", ops->site.line,
                   ops->site.op, (int)ops->count, (int)ops->flops, (int)ops->bytes_read,
                   (int)ops->bytes_written);
}

typedef struct {
    int outcomes[AJ_OUTCOME_MISSED + 1];
    char op[NAME_BYTES];
} findings;

static void note_trial(const aj_fault_trial *trial, void *context)
{
    findings *found = context;
    found->outcomes[trial->outcome]++;
    (void)snprintf(found->op, sizeof found->op, "%s", trial->site.op);
    assert_int_equal(trial->outcome == AJ_OUTCOME_TRAPPED, trial->message[0] != '\0');
}

static aj_status inject(const fixture *f, aj_fault_config fault, findings *found)
{
    fault.size = sizeof fault;
    return aj_inject_fault(f->kernel, &f->config, f->args, 2, &fault, note_trial, found);
}

static aj_status launch_and_wait(const fixture *f, aj_device *device)
{
    aj_status status = aj_launch(f->kernel, &f->config, f->args, 2);
    return status == AJ_OK ? aj_device_synchronize(device) : status;
}

static void test_counts_come_in_order_of_line_and_op(void **state)
{
    fixture f = begin(*state);
    listing forward = {""};
    assert_ok(aj_count_ops(f.kernel, &f.config, f.args, 2, list_ops, &forward));
    assert_string_equal(forward.text, "2 tid 3 0 0 0; 3 index 6 0 0 0; 3 load 3 0 12 0; "
                                      "3 mul 3 3 0 0; 3 sqrt 3 3 0 0; 3 store 3 0 0 12; ");
    assert_floats(f.y, 2, 4, 8);

    listing adjoint = {""};
    f.config.flags = AJ_LAUNCH_ADJOINT;
    assert_ok(aj_array_fill(grad_of(f.y), &(float){1}, sizeof(float)));
    assert_ok(aj_count_ops(f.kernel, &f.config, f.args, 2, list_ops, &adjoint));
    assert_non_null(strstr(adjoint.text, "3 accumulate 3 3 12 12; "));
    assert_floats(grad_of(f.x), 1, 0.5F, 0.25F);
    finish(&f);
}

static void test_one_fault_stays_and_a_campaign_leaves_none(void **state)
{
    const uint32_t sign_bit = 31;
    fixture f = begin(*state);
    findings campaign = {0};
    assert_ok(inject(&f, (aj_fault_config){.trials = 50, .seed = 1}, &campaign));
    assert_true(campaign.outcomes[AJ_OUTCOME_TRAPPED] && campaign.outcomes[AJ_OUTCOME_CORRUPTED]);
    assert_int_equal(campaign.outcomes[AJ_OUTCOME_MISSED], 0);
    assert_floats(f.y, 0, 0, 0);

    findings one = {0};
    assert_ok(inject(&f, (aj_fault_config){.thread = 1, .op = 3, .bit = sign_bit}, &one));
    assert_string_equal(one.op, "sqrt");
    assert_int_equal(one.outcomes[AJ_OUTCOME_CORRUPTED], 1);
    assert_floats(f.y, 2, -4, 8);
    finish(&f);
}

static aj_status stop_after_five(void *context)
{
    const findings *so_far = context;
    int trials = 0;
    for (int outcome = 0; outcome <= AJ_OUTCOME_MISSED; outcome++)
        trials += so_far->outcomes[outcome];
    return trials < 5 ? AJ_OK : AJ_ERR_STATE;
}

static void test_a_campaign_can_be_stopped(void **state)
{
    fixture f = begin(*state);
    findings campaign = {0};
    aj_fault_config fault = {.trials = 50, .proceed = stop_after_five};
    assert_int_equal(inject(&f, fault, &campaign), AJ_ERR_STATE);
    assert_string_equal(aj_last_error(), "the campaign was stopped after 5 of 50 trials");
    assert_floats(f.y, 0, 0, 0);
    finish(&f);
}

typedef struct {
    findings found;
    aj_array *trips;
} shortening;

static void shorten_the_loop(const aj_fault_trial *trial, void *context)
{
    shortening *state = context;
    note_trial(trial, &state->found);
    assert_ok(aj_array_fill(state->trips, NULL, sizeof(int32_t)));
}

/* The visitor stands in for threads whose paths change from run to run. */
static void test_a_site_that_is_not_reached_is_missed(void **state)
{
    aj_module *module = NULL;
    aj_kernel *kernel = NULL;
    assert_ok(aj_module_create(
        "sum.aj", "kernel sum(n: i32[]) { for k in 0..n[0] { assert k < 99 } }", &module));
    assert_ok(aj_module_get_kernel(module, "sum", &kernel));
    shortening visits = {.trips = zeros_of(*state, "i32", 1, 0)};
    assert_ok(aj_array_fill(visits.trips, &(int32_t){99}, sizeof(int32_t)));
    aj_launch_config config = {.size = sizeof config, .dim = {1}};
    aj_fault_config fault = {.size = sizeof fault, .trials = 4};
    assert_ok(
        aj_inject_fault(kernel, &config, ARGS(A(visits.trips)), &fault, shorten_the_loop, &visits));
    assert_int_equal(visits.found.outcomes[AJ_OUTCOME_MISSED], 3);
    aj_kernel_release(kernel);
    aj_module_release(module);
    release_all();
}

static void test_verify_fp_names_the_line_and_thread(void **state)
{
    fixture f = begin(*state);
    assert_ok(aj_kernel_set_option(f.kernel, "verify_fp", true));
    assert_ok(launch_and_wait(&f, *state));
    assert_ok(aj_array_write(f.x, (float[]){1, 0, -1}, 3 * sizeof(float)));
    assert_fails(launch_and_wait(&f, *state), AJ_ERR_FAULT, "roots.aj:3:", "'sqrt' gives a NaN",
                 "thread 2");

    /* Under `serial`, the adjoint runs the last thread first. */
    assert_ok(aj_array_write(f.x, (float[]){0, 1, 1}, 3 * sizeof(float)));
    f.config.flags = AJ_LAUNCH_ADJOINT;
    for (int options = 0; options < 4; options++) {
        assert_ok(aj_kernel_set_option(f.kernel, "serial", options % 2));
        assert_ok(aj_kernel_set_option(f.kernel, "interpret", options / 2));
        assert_ok(aj_array_fill(grad_of(f.y), &(float){1}, sizeof(float)));
        assert_fails(launch_and_wait(&f, *state), AJ_ERR_FAULT, "roots.aj:3:", "in backward",
                     "thread 0");
    }
    finish(&f);
}

static char *emitted(const fixture *f, uint32_t form)
{
    char *code = NULL;
    assert_ok(aj_kernel_emit(f->kernel, &f->config, f->args, 2, form, &code));
    return code;
}

static void test_the_usual_code_is_the_same_after_every_tool(void **state)
{
    const uint32_t forms[] = {AJ_EMIT_C, AJ_EMIT_CUDA, AJ_EMIT_C | AJ_EMIT_ADJOINT,
                              AJ_EMIT_CUDA | AJ_EMIT_ADJOINT};
    fixture untouched = begin(*state);
    fixture used = begin(*state);
    assert_ok(aj_count_ops(used.kernel, &used.config, used.args, 2, list_ops, &(listing){""}));
    assert_ok(inject(&used, (aj_fault_config){.trials = 1}, &(findings){0}));
    for (size_t i = 0; i < LENGTH(forms); i++) {
        assert_ok(aj_kernel_set_option(used.kernel, "verify_fp", true));
        char *on = emitted(&used, forms[i]);
        assert_ok(aj_kernel_set_option(used.kernel, "verify_fp", false));
        char *off = emitted(&used, forms[i]);
        char *never = emitted(&untouched, forms[i]);
        assert_string_equal(off, never);
        assert_string_not_equal(on, never);
        assert_null(strstr(never, forms[i] & AJ_EMIT_CUDA ? "fault" : "aj_fail"));
        aj_text_release(on);
        aj_text_release(off);
        aj_text_release(never);
    }
    finish(&used);
    finish(&untouched);
}

static void test_misuse_is_an_error(void **state)
{
    fixture f = begin(*state);
    findings found = {0};
    assert_fails(aj_count_ops(f.kernel, &f.config, f.args, 2, NULL, NULL), AJ_ERR_ARGUMENT,
                 "'visit' is NULL");
    assert_fails(aj_count_ops(f.kernel, &f.config, f.args, 1, list_ops, NULL), AJ_ERR_ARGUMENT,
                 "needs 2 arguments");
    assert_fails(
        aj_inject_fault(f.kernel, &f.config, f.args, 2, &(aj_fault_config){0}, note_trial, &found),
        AJ_ERR_ARGUMENT, "aj_fault_config");
    assert_fails(inject(&f, (aj_fault_config){.thread = -1}, &found), AJ_ERR_ARGUMENT,
                 "no thread -1");
    f.config.flags = AJ_LAUNCH_ADJOINT;
    assert_fails(inject(&f, (aj_fault_config){0}, &found), AJ_ERR_UNSUPPORTED, "adjoint");
    assert_floats(f.y, 0, 0, 0);
    finish(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_counts_come_in_order_of_line_and_op),
        cmocka_unit_test(test_one_fault_stays_and_a_campaign_leaves_none),
        cmocka_unit_test(test_a_campaign_can_be_stopped),
        cmocka_unit_test(test_a_site_that_is_not_reached_is_missed),
        cmocka_unit_test(test_verify_fp_names_the_line_and_thread),
        cmocka_unit_test(test_the_usual_code_is_the_same_after_every_tool),
        cmocka_unit_test(test_misuse_is_an_error),
    };
    return run_on_devices(tests);
}
