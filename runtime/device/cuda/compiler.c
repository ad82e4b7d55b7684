#include "runtime/device/cuda/compiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "runtime/device/cuda/architecture.h"
#include "runtime/device/cuda/locate.h"
#include "support/memory.h"

enum {
    NVRTC_WITH_MINIMAL = 12040,
    NVRTC_WITH_CACHE = 12090,
    ANY_DRIVER = 99000,
    OLDEST_DRIVER = 12000,
    MAX_ARCHITECTURES = 64,
    MAX_OPTIONS = 12,
    OPTION_BYTES = 48,
    NVRTC_OUT_OF_MEMORY = 1
};

/* The IR holds every FMA that may be formed: one more could flip a branch in a replay. */
static const char *const COMMON_OPTIONS[] = {"--std=c++17", "--fmad=false", "--disable-warnings"};
static const char KEY_FORMAT[] = "nvrtc 2, adjit " AJ_VERSION;
static const char FAST_MATH_OPTION[] = "--use_fast_math";

/* One installed NVRTC. It is never unloaded. */
typedef struct {
    arena memory;
    nvrtc_file file; /* `path` is NULL until it has been found */
    int version;     /* 0 until it has been loaded */
    int architectures[MAX_ARCHITECTURES];
    int architecture_count;
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FUNCTION(result, name, parameters) result(*name) parameters;
#include "runtime/device/cuda/nvrtc.def"
#undef FUNCTION
} nvrtc;

typedef struct {
    nvrtc *compiler;
    gpu_model gpu;
    const char *label;
    const char *source;
    bool fast_math;
    const binary_kind *kind; /* NULL for the best that the GPU can run */
} request;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static nvrtc preferring_12;
static nvrtc preferring_13;

static int driver_version_of(gpu_model gpu)
{
    return gpu.driver_version ? gpu.driver_version : ANY_DRIVER;
}

static void locate(void *context)
{
    nvrtc *compiler = context;
    compiler->file = locate_nvrtc(&compiler->memory, compiler == &preferring_12 ? 12 : 13);
}

static aj_status find(gpu_model gpu, nvrtc **out)
{
    int major = preferred_nvrtc(gpu.architecture, driver_version_of(gpu));
    nvrtc *compiler = major == 12 ? &preferring_12 : &preferring_13;
    (void)pthread_mutex_lock(&lock);
    aj_status status = compiler->file.path ? AJ_OK : attempt(locate, compiler);
    if (status != AJ_OK)
        arena_free(&compiler->memory);
    (void)pthread_mutex_unlock(&lock);
    *out = compiler;
    return status;
}

aj_status compiler_find(gpu_model gpu)
{
    nvrtc *compiler = NULL;
    return find(gpu, &compiler);
}

static void find_functions(nvrtc *compiler, void *library)
{
    static const struct {
        const char *symbol;
        size_t offset;
    } functions[] = {
#define FUNCTION(result, name, parameters) {#name, offsetof(nvrtc, name)},
#include "runtime/device/cuda/nvrtc.def"
#undef FUNCTION
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *address = dlsym(library, functions[i].symbol);
        if (!address)
            raise_error(AJ_ERR_COMPILER, "%s is not NVRTC 12 or later: it has no %s",
                        compiler->file.path, functions[i].symbol);
        memcpy((char *)compiler + functions[i].offset, (const void *)&address, sizeof address);
    }
}

static void load(void *context)
{
    nvrtc *compiler = context;
    const char *path = compiler->file.path;
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        raise_error(AJ_ERR_COMPILER, "cannot load NVRTC: %s", dlerror());
    find_functions(compiler, library);

    int major = 0;
    int minor = 0;
    int *count = &compiler->architecture_count;
    if (compiler->nvrtcVersion(&major, &minor) || compiler->nvrtcGetNumSupportedArchs(count) ||
        *count > MAX_ARCHITECTURES || compiler->nvrtcGetSupportedArchs(compiler->architectures))
        raise_error(AJ_ERR_COMPILER, "NVRTC (%s) does not say what it supports", path);
    int version = 1000 * major + 10 * minor;
    or_raise(check_nvrtc_version(version, path));

    /* NVRTC asks for this by name, which finds nothing in a folder off the loader's path. */
    (void)dlopen(nvrtc_builtins_path(&compiler->memory, path, major, minor), RTLD_LAZY);
    compiler->version = version;
}

static aj_status load_once(nvrtc *compiler)
{
    (void)pthread_mutex_lock(&lock);
    aj_status status = compiler->version ? AJ_OK : attempt(load, compiler);
    (void)pthread_mutex_unlock(&lock);
    return status;
}

aj_status compiler_describe(gpu_model gpu, const char **path, int *version)
{
    nvrtc *compiler = NULL;
    TRY(find(gpu, &compiler));
    TRY(load_once(compiler));
    *path = compiler->file.path;
    *version = compiler->version;
    return AJ_OK;
}

static aj_status report_failure(const request *job, nvrtc_program program, nvrtc_result result)
{
    const nvrtc *compiler = job->compiler;
    size_t size = 0;
    char *log = NULL;
    if (program && compiler->nvrtcGetProgramLogSize(program, &size) == 0)
        log = mem_alloc(size + 1);
    if (log)
        (void)compiler->nvrtcGetProgramLog(program, log);
    aj_status status = fail(result == NVRTC_OUT_OF_MEMORY ? AJ_ERR_MEMORY : AJ_ERR_COMPILER,
                            "NVRTC (%s) could not compile %s: %s\n%s", compiler->file.path,
                            job->label, compiler->nvrtcGetErrorString(result), log ? log : "");
    mem_free(log);
    return status;
}

static nvrtc_result run_compiler(const request *job, nvrtc_program program, binary_kind kind)
{
    char target[OPTION_BYTES];
    (void)snprintf(target, sizeof target, "--gpu-architecture=%s_%d", kind.ptx ? "compute" : "sm",
                   kind.architecture);
    const char *options[MAX_OPTIONS] = {target};
    int count = 1;
    if (job->fast_math) {
        options[count++] = FAST_MATH_OPTION;
        options[count++] = "-DAJ_FAST_MATH";
    }
    for (size_t i = 0; i < COUNT_OF(COMMON_OPTIONS); i++)
        options[count++] = COMMON_OPTIONS[i];
    if (job->compiler->version >= NVRTC_WITH_MINIMAL)
        options[count++] = "--minimal";
    if (job->compiler->version >= NVRTC_WITH_CACHE)
        options[count++] = "--no-cache"; /* which also keeps it from starting the driver */
    return job->compiler->nvrtcCompileProgram(program, count, options);
}

static aj_status take_binary(const request *job, nvrtc_program program, binary_kind kind, blob *out)
{
    const nvrtc *compiler = job->compiler;
    size_t size = 0;
    nvrtc_result result = kind.ptx ? compiler->nvrtcGetPTXSize(program, &size)
                                   : compiler->nvrtcGetCUBINSize(program, &size);
    if (result)
        return report_failure(job, program, result);

    char *data = mem_alloc(size);
    if (!data)
        return AJ_ERR_MEMORY;
    result =
        kind.ptx ? compiler->nvrtcGetPTX(program, data) : compiler->nvrtcGetCUBIN(program, data);
    if (result) {
        mem_free(data);
        return report_failure(job, program, result);
    }
    *out = (blob){data, size};
    return AJ_OK;
}

static aj_status compile(void *context, blob *out)
{
    const request *job = context;
    nvrtc *compiler = job->compiler;
    TRY(load_once(compiler));

    cuda_setup setup = {
        .device = job->gpu.architecture,
        .supported = compiler->architectures,
        .supported_count = (size_t)compiler->architecture_count,
        .nvrtc_version = compiler->version,
        .driver_version = driver_version_of(job->gpu),
    };
    binary_kind kind;
    if (job->kind)
        kind = *job->kind;
    else
        TRY(choose_binary(&setup, &kind));

    nvrtc_program program = NULL;
    nvrtc_result result =
        compiler->nvrtcCreateProgram(&program, job->source, "kernel.cu", 0, NULL, NULL);
    if (result)
        return report_failure(job, NULL, result);
    result = run_compiler(job, program, kind);
    aj_status status =
        result ? report_failure(job, program, result) : take_binary(job, program, kind, out);
    (void)compiler->nvrtcDestroyProgram(&program);
    return status;
}

/* The options that this leaves out follow from the compiler, the GPU and the driver. */
static cache_key key_of(const request *job)
{
    char gpu[OPTION_BYTES];
    (void)snprintf(gpu, sizeof gpu, "sm_%d %d", job->gpu.architecture, job->gpu.driver_version);
    if (job->kind)
        (void)snprintf(gpu, sizeof gpu, "%s %d", job->kind->ptx ? "ptx" : "cubin",
                       job->kind->architecture);
    const char *parts[MAX_OPTIONS] = {KEY_FORMAT, job->source, job->compiler->file.identity, gpu,
                                      job->fast_math ? FAST_MATH_OPTION : ""};
    size_t count = 5;
    for (size_t i = 0; i < COUNT_OF(COMMON_OPTIONS); i++)
        parts[count++] = COMMON_OPTIONS[i];
    return cache_key_of(parts, count);
}

aj_status compiler_build(gpu_model gpu, const char *label, const char *source, bool fast_math,
                         blob *out)
{
    request job = {.gpu = gpu, .label = label, .source = source, .fast_math = fast_math};
    TRY(find(gpu, &job.compiler));
    return cache_get(key_of(&job), label, compile, &job, out);
}

static bool supports(const nvrtc *compiler, int architecture)
{
    for (int i = 0; i < compiler->architecture_count; i++) {
        if (compiler->architectures[i] == architecture)
            return true;
    }
    return false;
}

/* NVRTC 12 comes first, because its code runs on the drivers of CUDA 13 too. */
static aj_status find_for_kind(binary_kind kind, nvrtc **out)
{
    const int drivers[] = {OLDEST_DRIVER, ANY_DRIVER};
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        TRY(find((gpu_model){kind.architecture, drivers[i]}, out));
        TRY(load_once(*out));
        if (supports(*out, kind.architecture))
            return AJ_OK;
    }
    const nvrtc *last = *out;
    return fail(AJ_ERR_UNSUPPORTED, "NVRTC (%s) does not know sm_%d; its range is sm_%d to sm_%d",
                last->file.path, kind.architecture, last->architectures[0],
                last->architectures[last->architecture_count - 1]);
}

aj_status compiler_version_for(binary_kind kind, int *version)
{
    nvrtc *compiler = NULL;
    TRY(find_for_kind(kind, &compiler));
    *version = compiler->version;
    return AJ_OK;
}

aj_status compiler_build_kind(binary_kind kind, const char *label, const char *source,
                              bool fast_math, blob *out)
{
    request job = {.label = label, .source = source, .fast_math = fast_math, .kind = &kind};
    TRY(find_for_kind(kind, &job.compiler));
    return cache_get(key_of(&job), label, compile, &job, out);
}
