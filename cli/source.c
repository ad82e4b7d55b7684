/* adjit check and adjit emit, which read kernel IR. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

static const char *const FORMS[] = {
    [AJ_EMIT_SSA] = "ssa", [AJ_EMIT_C] = "c", [AJ_EMIT_CUDA] = "cuda"};

static bool is_generic(const aj_kernel *kernel)
{
    const char *type = NULL;
    for (size_t i = 0; aj_kernel_param_at(kernel, i, &type); i++) {
        if (!type)
            return true;
    }
    return false;
}

static int check_kernel(const char *path, aj_module *module, const char *name)
{
    aj_kernel *kernel;
    if (aj_module_get_kernel(module, name, &kernel) != AJ_OK)
        return library_error();
    int status = EXIT_SUCCESS;
    if (aj_kernel_check(kernel) != AJ_OK)
        status = library_error();
    else if (is_generic(kernel))
        printf("%s: %s is generic, so each launch checks its types\n", path, name);
    else
        printf("%s: %s is sound\n", path, name);
    aj_kernel_release(kernel);
    return status;
}

void print_targets(const char *path, const aj_module *bundle)
{
    printf("%s: a bundle for", path);
    for (size_t i = 0; aj_bundle_target_at(bundle, i); i++)
        printf("%s %s", i ? "," : "", aj_bundle_target_at(bundle, i));
    printf("\n");
}

/* A bundle for other machines is no mistake. */
static void describe_bundle(const char *path, const aj_module *bundle)
{
    print_targets(path, bundle);
    for (size_t i = 0; aj_device_at(i); i++) {
        const char *target;
        if (aj_bundle_target_for(bundle, aj_device_at(i), &target) == AJ_OK)
            printf("%s: %s runs its %s code\n", path, aj_device_name(aj_device_at(i)), target);
        else
            printf("%s\n", aj_last_error());
    }
}

static int check_file(const char *path)
{
    aj_module *module;
    if (aj_module_load(path, &module) != AJ_OK)
        return library_error();
    int status = EXIT_SUCCESS;
    if (aj_bundle_target_at(module, 0))
        describe_bundle(path, module);
    if (!aj_module_kernel_at(module, 0))
        printf("%s: the syntax is sound, and there is no kernel\n", path);
    for (size_t i = 0; aj_module_kernel_at(module, i); i++)
        status |= check_kernel(path, module, aj_module_kernel_at(module, i));
    aj_module_release(module);
    return status;
}

int run_check(int count, char **arguments)
{
    if (next_option(count, arguments, (struct option[]){{0}}) != -1)
        return EXIT_USAGE;
    if (optind == count)
        return usage_error("check needs a file");
    int status = EXIT_SUCCESS;
    for (int i = optind; i < count; i++)
        status |= check_file(arguments[i]);
    return status;
}

static int emit_kernel(aj_module *module, const char *name, uint32_t form)
{
    aj_kernel *kernel;
    if (aj_module_get_kernel(module, name, &kernel) != AJ_OK)
        return library_error();
    char *code;
    int status = EXIT_SUCCESS;
    if (aj_kernel_emit(kernel, NULL, NULL, 0, form, &code) != AJ_OK)
        status = library_error();
    else
        printf("// kernel %s\n%s\n", name, code);
    aj_text_release(code);
    aj_kernel_release(kernel);
    return status;
}

/* A NULL name stands for every kernel. */
static int emit_file(const char *path, const char *name, uint32_t form)
{
    aj_module *module;
    if (aj_module_load(path, &module) != AJ_OK)
        return library_error();
    int status = EXIT_SUCCESS;
    if (name) {
        status = emit_kernel(module, name, form);
    } else if (!aj_module_kernel_at(module, 0)) {
        (void)fprintf(stderr, "%s has no kernel\n", path);
        status = EXIT_FAILURE;
    }
    for (size_t i = 0; !name && aj_module_kernel_at(module, i); i++)
        status |= emit_kernel(module, aj_module_kernel_at(module, i), form);
    aj_module_release(module);
    return status;
}

static bool parse_form(const char *word, uint32_t *form)
{
    for (*form = 0; *form < sizeof FORMS / sizeof FORMS[0]; ++*form) {
        if (strcmp(word, FORMS[*form]) == 0)
            return true;
    }
    return false;
}

int run_emit(int count, char **arguments)
{
    static const struct option options[] = {{"kernel", required_argument, NULL, 'k'},
                                            {"form", required_argument, NULL, 'f'},
                                            {"adjoint", no_argument, NULL, 'a'},
                                            {0}};
    const char *name = NULL;
    uint32_t form = AJ_EMIT_C;
    uint32_t adjoint = 0;
    for (int option; (option = next_option(count, arguments, options)) != -1;) {
        if (option == 'k')
            name = optarg;
        else if (option == 'a')
            adjoint = AJ_EMIT_ADJOINT;
        else if (option != 'f')
            return EXIT_USAGE;
        else if (!parse_form(optarg, &form))
            return usage_error("--form is ssa, c or cuda, not '%s'", optarg);
    }
    if (count - optind != 1)
        return usage_error("emit needs exactly one file");
    return emit_file(arguments[optind], name, form | adjoint);
}
