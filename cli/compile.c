/* adjit compile: from kernel IR to a bundle, or from a bundle to a new one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

typedef struct {
    const char *file;
    const char *output;
    char *targets; /* with commas; NULL for this machine's */
    const char **names;
    size_t name_count; /* 0 for every kernel */
} request;

static int out_of_memory(void)
{
    (void)fputs("adjit: out of memory\n", stderr);
    return EXIT_FAILURE;
}

static const char *name_at(const request *wanted, const aj_module *module, size_t index)
{
    if (!wanted->name_count)
        return aj_module_kernel_at(module, index);
    return index < wanted->name_count ? wanted->names[index] : NULL;
}

static int save_kernels(const request *wanted, aj_module *module, const char *output)
{
    size_t count = 0;
    while (name_at(wanted, module, count))
        count++;
    if (!count) {
        (void)fprintf(stderr, "%s has no kernel\n", wanted->file);
        return EXIT_FAILURE;
    }
    aj_kernel **kernels = (aj_kernel **)calloc(count, sizeof(aj_kernel *));
    if (!kernels)
        return out_of_memory();

    aj_status status = AJ_OK;
    for (size_t i = 0; i < count && status == AJ_OK; i++)
        status = aj_module_get_kernel(module, name_at(wanted, module, i), &kernels[i]);
    if (status == AJ_OK)
        status = aj_bundle_save(output, wanted->targets, kernels, count);
    int result = status == AJ_OK ? EXIT_SUCCESS : library_error();
    for (size_t i = 0; i < count; i++)
        aj_kernel_release(kernels[i]);
    free((void *)kernels);
    return result;
}

/* The file's name, in the current folder, with the extension of a bundle. */
static char *default_output(const char *file)
{
    const char *name = basename(file);
    const char *extension = strrchr(name, '.');
    size_t length = extension && extension != name ? (size_t)(extension - name) : strlen(name);
    char *output = NULL;
    return asprintf(&output, "%.*s.ajb", (int)length, name) < 0 ? NULL : output;
}

static bool add_targets(request *wanted, const char *more)
{
    char *joined = NULL;
    if (asprintf(&joined, "%s,%s", wanted->targets ? wanted->targets : "", more) < 0)
        return false;
    free(wanted->targets);
    wanted->targets = joined;
    return true;
}

static bool default_to_bundles_targets(request *wanted, const aj_module *bundle)
{
    if (wanted->targets)
        return true;
    bool added = true;
    for (size_t i = 0; added && aj_bundle_target_at(bundle, i); i++)
        added = add_targets(wanted, aj_bundle_target_at(bundle, i));
    return added;
}

static int compile_file(request *wanted)
{
    aj_module *module;
    if (aj_module_load(wanted->file, &module) != AJ_OK)
        return library_error();
    bool is_bundle = aj_bundle_target_at(module, 0) != NULL;
    bool renews_in_place = is_bundle && !wanted->targets && !wanted->name_count;
    char *output = NULL;
    if (!is_bundle || default_to_bundles_targets(wanted, module)) {
        if (wanted->output)
            output = strdup(wanted->output);
        else
            output = renews_in_place ? strdup(wanted->file) : default_output(wanted->file);
    }
    int status = output ? save_kernels(wanted, module, output) : out_of_memory();
    if (status != EXIT_SUCCESS && is_bundle)
        (void)fprintf(stderr, "%s is unchanged; --target makes it for other targets\n",
                      wanted->file);
    aj_module_release(module);
    if (status == EXIT_SUCCESS && aj_module_load(output, &module) != AJ_OK)
        status = library_error();
    if (status == EXIT_SUCCESS) {
        print_targets(output, module);
        aj_module_release(module);
    }
    free(output);
    return status;
}

static int read_request(int count, char **arguments, request *out)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"target", required_argument, NULL, 't'},
                                            {"kernel", required_argument, NULL, 'k'},
                                            {0}};
    for (int option; (option = next_option(count, arguments, options)) != -1;) {
        if (option == 'o')
            out->output = optarg;
        else if (option == 'k')
            out->names[out->name_count++] = optarg;
        else if (option != 't')
            return EXIT_USAGE;
        else if (!add_targets(out, optarg))
            return out_of_memory();
    }
    if (count - optind != 1) {
        usage_error("compile needs exactly one file");
        return EXIT_USAGE;
    }
    out->file = arguments[optind];
    return EXIT_SUCCESS;
}

int run_compile(int count, char **arguments)
{
    request wanted = {.names = (const char **)calloc((size_t)count, sizeof(char *))};
    int status = wanted.names ? read_request(count, arguments, &wanted) : out_of_memory();
    if (status == EXIT_SUCCESS)
        status = compile_file(&wanted);
    free(wanted.targets);
    free((void *)wanted.names);
    return status;
}
