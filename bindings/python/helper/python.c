/* What the package cannot do through ctypes, in a library of its own. A ctypes callback cannot be a
 * deleter, which may be called with an exception pending, or after the interpreter is gone. Nor can
 * it catch an exception that a signal raises before its first line. Python's functions are looked
 * up in the process, so the library does not depend on them. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/types.h>

#include "adjit.h"
#include "runtime/api/dlpack.h"

/* PyMethodDef, which is part of Python's stable ABI. */
typedef struct {
    const char *name;
    union {
        void *(*of_tuple)(void *self, void *arguments);
        void *(*of_list)(void *self, void *const *arguments, ssize_t count);
    } function;
    int flags;
    const char *documentation;
} python_method;

/* PyType_Slot and PyType_Spec, likewise. */
typedef struct {
    int number;
    int (*function)(void *self, void *view, int flags);
} python_slot;

typedef struct {
    const char *name;
    int size;
    int item_size;
    unsigned flags;
    const python_slot *slots;
} python_type;

enum {
    METH_VARARGS = 1,
    METH_FASTCALL = 1 << 7,
    SLOT_GET_BUFFER = 1,
    BUFFER_FORMAT = 1 << 2,
    BASE_TYPE = 1 << 10,

    /* In place of the level of a pending message: an exception. The second also failed the call. */
    RAISED = 0,
    FAILED = -1
};

#define PYTHON_FUNCTIONS(FUNCTION)                                                          \
    FUNCTION(int, Py_IsInitialized, (void))                                                 \
    FUNCTION(int, PyGILState_Ensure, (void))                                                \
    FUNCTION(void, PyGILState_Release, (int state))                                         \
    FUNCTION(void *, PyEval_SaveThread, (void))                                             \
    FUNCTION(void, PyEval_RestoreThread, (void *thread))                                    \
    FUNCTION(void *, PyBytes_FromStringAndSize, (const void *bytes, ssize_t size))          \
    FUNCTION(void *, PyBytes_AsString, (void *bytes))                                       \
    FUNCTION(void, Py_IncRef, (void *object))                                               \
    FUNCTION(void, Py_DecRef, (void *object))                                               \
    FUNCTION(int, PyCapsule_IsValid, (void *capsule, const char *name))                     \
    FUNCTION(void *, PyCapsule_GetPointer, (void *capsule, const char *name))               \
    FUNCTION(void *, PyCFunction_NewEx, (python_method *, void *self, void *module))        \
    FUNCTION(void *, PyObject_CallObject, (void *function, void *arguments))                \
    FUNCTION(void *, PyTuple_Pack, (ssize_t count, ...))                                    \
    FUNCTION(void *, PyTuple_GetItem, (void *tuple, ssize_t index))                         \
    FUNCTION(void *, PyDict_SetDefault, (void *dict, void *key, void *value))               \
    FUNCTION(void *, PyList_New, (ssize_t length))                                          \
    FUNCTION(int, PyList_Append, (void *list, void *item))                                  \
    FUNCTION(void *, Py_BuildValue, (const char *format, ...))                              \
    FUNCTION(void *, PyLong_FromUnsignedLong, (unsigned long number))                       \
    FUNCTION(unsigned long, PyThread_get_thread_ident, (void))                              \
    FUNCTION(int, PyErr_CheckSignals, (void))                                               \
    FUNCTION(int, PyObject_IsTrue, (void *object))                                          \
    FUNCTION(void *, PyObject_CallFunction, (void *function, const char *format, ...))      \
    FUNCTION(void *, PyObject_GetAttrString, (void *object, const char *name))              \
    FUNCTION(int, PyObject_GetBuffer, (void *object, void *view, int flags))                \
    FUNCTION(void *, PyType_FromSpec, (const python_type *))                                \
    FUNCTION(int, PyErr_BadArgument, (void))                                                \
    FUNCTION(void, PyErr_Clear, (void))                                                     \
    FUNCTION(void, PyErr_Fetch, (void **type, void **value, void **traceback))              \
    FUNCTION(void, PyErr_Restore, (void *type, void *value, void *traceback))               \
    FUNCTION(void, PyErr_NormalizeException, (void **type, void **value, void **traceback)) \
    FUNCTION(int, PyException_SetTraceback, (void *exception, void *traceback))

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE(result, name, parameters) result(*name) parameters;
    PYTHON_FUNCTIONS(DECLARE)
#undef DECLARE
} python;

static bool found_python;

static bool find(void *process, const char *name, void *slot)
{
    void *symbol = dlsym(process, name);
    memcpy(slot, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

static void find_python(void)
{
    void *process = dlopen(NULL, RTLD_LAZY);
    if (!process)
        return;
    found_python = true;
#define FIND(result, name, parameters) found_python &= find(process, #name, (void *)&python.name);
    PYTHON_FUNCTIONS(FIND)
#undef FIND
    (void)dlclose(process);
}

static bool has_python(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, find_python);
    return found_python;
}

/* A deleter that drops a reference, from any thread, and does nothing once Python has exited. */
AJ_API void aj_python_release(void *object)
{
    if (!object || !has_python() || !python.Py_IsInitialized())
        return;
    int state = python.PyGILState_Ensure();
    python.Py_DecRef(object);
    python.PyGILState_Release(state);
}

/* A consumer that takes the tensor renames the capsule. */
static void *unused_tensor(void *capsule, const char *name)
{
    return python.PyCapsule_IsValid(capsule, name) ? python.PyCapsule_GetPointer(capsule, name)
                                                   : NULL;
}

AJ_API void aj_python_destroy_capsule(void *capsule)
{
    if (!has_python())
        return;
    dl_versioned *versioned = unused_tensor(capsule, "dltensor_versioned");
    dl_legacy *legacy = unused_tensor(capsule, "dltensor");
    if (versioned && versioned->deleter)
        versioned->deleter(versioned);
    if (legacy && legacy->deleter)
        legacy->deleter(legacy);
}

static void *new_thread_ident(void)
{
    return python.PyLong_FromUnsignedLong(python.PyThread_get_thread_ident());
}

/* `pending` is a dict of lists, by the thread's ident. Takes over `entry`, and drops it if memory
 * runs out. */
static void keep_pending(void *entry, void *pending)
{
    void *empty = entry ? python.PyList_New(0) : NULL;
    void *thread = empty ? new_thread_ident() : NULL;
    void *messages = thread ? python.PyDict_SetDefault(pending, thread, empty) : NULL;
    if (messages)
        (void)python.PyList_Append(messages, entry);
    python.Py_DecRef(thread);
    python.Py_DecRef(empty);
    python.Py_DecRef(entry);
}

/* A log callback that runs no Python code, which Ctrl-C could interrupt. */
AJ_API void aj_python_log(aj_log_level level, const char *message, void *pending)
{
    if (!message || !pending || !has_python() || !python.Py_IsInitialized())
        return;
    int state = python.PyGILState_Ensure();
    void *type = NULL;
    void *exception = NULL;
    void *traceback = NULL;
    python.PyErr_Fetch(&type, &exception, &traceback);
    keep_pending(python.Py_BuildValue("(iy)", (int)level, message), pending);
    python.PyErr_Restore(type, exception, traceback);
    python.PyGILState_Release(state);
}

/* The items of the tuple that a guard holds. */
enum {
    GUARD_FUNCTION,
    GUARD_PENDING,
    GUARD_FAILURE,
    GUARD_ITEMS
};

/* Runs no Python code of its own, which a second signal could interrupt. */
static void *take_exception(void)
{
    void *type = NULL;
    void *exception = NULL;
    void *traceback = NULL;
    python.PyErr_Fetch(&type, &exception, &traceback);
    python.PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        (void)python.PyException_SetTraceback(exception, traceback);
    python.Py_DecRef(type);
    python.Py_DecRef(traceback);
    return exception;
}

static void keep_pending_exception(int level, void *pending)
{
    keep_pending(python.Py_BuildValue("(iN)", level, take_exception()), pending);
    python.PyErr_Clear();
}

static void *call_guarded(void *guard, void *arguments)
{
    void *result =
        python.PyObject_CallObject(python.PyTuple_GetItem(guard, GUARD_FUNCTION), arguments);
    if (result)
        return result;
    void *failure = python.PyTuple_GetItem(guard, GUARD_FAILURE);
    keep_pending_exception(python.PyObject_IsTrue(failure) ? FAILED : RAISED,
                           python.PyTuple_GetItem(guard, GUARD_PENDING));
    python.Py_IncRef(failure);
    return failure;
}

/* Makes a callable that calls `function`. If that raises, it returns `failure`, and the exception
 * is pending. */
AJ_API void *aj_python_guard(void *function, void *pending, void *failure)
{
    static python_method method = {"guarded", {.of_tuple = call_guarded}, METH_VARARGS, NULL};
    if (!function || !pending || !failure || !has_python() || !python.Py_IsInitialized())
        return NULL;
    int state = python.PyGILState_Ensure();
    void *guard = python.PyTuple_Pack(GUARD_ITEMS, function, pending, failure);
    void *callable = guard ? python.PyCFunction_NewEx(&method, guard, NULL) : NULL;
    python.Py_DecRef(guard);
    python.PyGILState_Release(state);
    return callable;
}

/* An interrupt callback that runs the handlers of signals, and stops the work if one raises. */
AJ_API bool aj_python_check_signals(void *pending)
{
    if (!has_python() || !python.Py_IsInitialized())
        return false;
    int state = python.PyGILState_Ensure();
    bool raised = python.PyErr_CheckSignals() != 0;
    if (raised)
        keep_pending_exception(RAISED, pending);
    python.PyGILState_Release(state);
    return raised;
}

/* A write hook. `hook` is a tuple of a function and the pending dict, and the hook owns it. The
 * function takes whether the memory is written, and says whether to be called again. */
AJ_API bool aj_python_hook(void *hook, aj_hook_event event)
{
    if (!has_python() || !python.Py_IsInitialized())
        return false;
    int state = python.PyGILState_Ensure();
    bool stays = event != AJ_HOOK_END;
    if (stays) {
        void *function = python.PyTuple_GetItem(hook, 0);
        void *answer = python.PyObject_CallFunction(function, "i", event == AJ_HOOK_WRITE);
        if (answer)
            stays = python.PyObject_IsTrue(answer);
        else
            keep_pending_exception(RAISED, python.PyTuple_GetItem(hook, 1));
        python.Py_DecRef(answer);
    }
    if (!stays)
        python.Py_DecRef(hook);
    python.PyGILState_Release(state);
    return stays;
}

typedef struct {
    aj_status (*launch)(aj_kernel *, const aj_launch_config *, const aj_arg *, size_t);
    aj_kernel *kernel;
    size_t count;
} bound_launch;

static void *call_launch(void *self, void *const *arguments, ssize_t count)
{
    if (count != 2) {
        (void)python.PyErr_BadArgument();
        return NULL;
    }
    const bound_launch *bound = python.PyBytes_AsString(self);
    const aj_launch_config *config = python.PyBytes_AsString(arguments[0]);
    const aj_arg *args = config ? python.PyBytes_AsString(arguments[1]) : NULL;
    if (!args)
        return NULL;
    void *thread = python.PyEval_SaveThread();
    aj_status status = bound->launch(bound->kernel, config, args, bound->count);
    python.PyEval_RestoreThread(thread);
    return python.PyLong_FromUnsignedLong(status);
}

/* Makes a callable that takes a config and `count` arguments, both as bytes, and gives the status
 * of `launch`, which is aj_launch(). Through ctypes, that call would cost more than the launch. The
 * caller holds the GIL. */
AJ_API void *aj_python_bind_launch(aj_status (*launch)(aj_kernel *, const aj_launch_config *,
                                                       const aj_arg *, size_t),
                                   aj_kernel *kernel, size_t count)
{
    static python_method method = {"launch", {.of_list = call_launch}, METH_FASTCALL, NULL};
    if (!has_python())
        return NULL;
    bound_launch bound = {launch, kernel, count};
    void *self = python.PyBytes_FromStringAndSize(&bound, sizeof bound);
    void *callable = self ? python.PyCFunction_NewEx(&method, self, NULL) : NULL;
    python.Py_DecRef(self);
    return callable;
}

/* NumPy asks for a buffer with a format before it tries `__array__`, so that is refused. */
static int get_bytes(void *self, void *view, int flags)
{
    if (flags & BUFFER_FORMAT) {
        (void)python.PyErr_BadArgument();
        return -1;
    }
    void *data = python.PyObject_GetAttrString(self, "_data");
    int result = data ? python.PyObject_GetBuffer(data, view, flags) : -1;
    python.Py_DecRef(data);
    return result;
}

/* A base class whose instances are bytes-like, with the memory of their `_data`. */
AJ_API void *aj_python_bytes_like(void)
{
    static const python_slot slots[] = {{SLOT_GET_BUFFER, get_bytes}, {0, NULL}};
    static const python_type spec = {"adjit.BytesLike", 0, 0, BASE_TYPE, slots};
    return has_python() ? python.PyType_FromSpec(&spec) : NULL;
}
