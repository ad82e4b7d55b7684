/* What bindings to CPython cannot do through ctypes. A ctypes callback cannot be a deleter, which
 * may be called with an exception pending, or after the interpreter is gone. Nor can it catch an
 * exception that a signal raises before its first line. Python's functions are looked up in the
 * process, so the library does not depend on them. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/types.h>

#include "adjit.h"
#include "runtime/api/dlpack.h"

/* PyMethodDef, which is part of Python's stable ABI. */
typedef struct {
    const char *name;
    void *(*function)(void *self, void *arguments);
    int flags;
    const char *documentation;
} python_method;

enum {
    METH_VARARGS = 1
};

#define PYTHON_FUNCTIONS(FUNCTION)                                                          \
    FUNCTION(int, Py_IsInitialized, (void))                                                 \
    FUNCTION(int, PyGILState_Ensure, (void))                                                \
    FUNCTION(void, PyGILState_Release, (int state))                                         \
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

void aj_python_release(void *object)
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

void aj_python_destroy_capsule(void *capsule)
{
    if (!has_python())
        return;
    void *versioned = unused_tensor(capsule, "dltensor_versioned");
    void *legacy = unused_tensor(capsule, "dltensor");
    if (versioned)
        dlpack_delete(versioned);
    if (legacy)
        dlpack_delete_legacy(legacy);
}

static void *new_thread_ident(void)
{
    return python.PyLong_FromUnsignedLong(python.PyThread_get_thread_ident());
}

/* Drops the message if memory runs out. */
static void keep_message(aj_log_level level, const char *message, void *pending)
{
    void *entry = python.Py_BuildValue("(iy)", (int)level, message);
    void *empty = entry ? python.PyList_New(0) : NULL;
    void *thread = empty ? new_thread_ident() : NULL;
    void *messages = thread ? python.PyDict_SetDefault(pending, thread, empty) : NULL;
    if (messages)
        (void)python.PyList_Append(messages, entry);
    python.Py_DecRef(thread);
    python.Py_DecRef(empty);
    python.Py_DecRef(entry);
}

void aj_python_log(aj_log_level level, const char *message, void *pending)
{
    if (!message || !pending || !has_python() || !python.Py_IsInitialized())
        return;
    int state = python.PyGILState_Ensure();
    void *type = NULL;
    void *exception = NULL;
    void *traceback = NULL;
    python.PyErr_Fetch(&type, &exception, &traceback);
    keep_message(level, message, pending);
    python.PyErr_Restore(type, exception, traceback);
    python.PyGILState_Release(state);
}

/* The items of the tuple that a guard holds. */
enum {
    GUARD_FUNCTION,
    GUARD_RAISED,
    GUARD_FAILURE,
    GUARD_ITEMS
};

/* Runs no Python code of its own, which a second signal could interrupt. */
static void keep_exception(void *raised)
{
    void *type = NULL;
    void *exception = NULL;
    void *traceback = NULL;
    python.PyErr_Fetch(&type, &exception, &traceback);
    python.PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        (void)python.PyException_SetTraceback(exception, traceback);

    void *thread = new_thread_ident();
    if (!thread || !python.PyDict_SetDefault(raised, thread, exception))
        python.PyErr_Clear();
    python.Py_DecRef(thread);
    python.Py_DecRef(type);
    python.Py_DecRef(exception);
    python.Py_DecRef(traceback);
}

static void *call_guarded(void *guard, void *arguments)
{
    void *result =
        python.PyObject_CallObject(python.PyTuple_GetItem(guard, GUARD_FUNCTION), arguments);
    if (result)
        return result;
    keep_exception(python.PyTuple_GetItem(guard, GUARD_RAISED));
    void *failure = python.PyTuple_GetItem(guard, GUARD_FAILURE);
    python.Py_IncRef(failure);
    return failure;
}

void *aj_python_guard(void *function, void *raised, void *failure)
{
    static python_method method = {"guarded", call_guarded, METH_VARARGS, NULL};
    if (!function || !raised || !failure || !has_python() || !python.Py_IsInitialized())
        return NULL;
    int state = python.PyGILState_Ensure();
    void *guard = python.PyTuple_Pack(GUARD_ITEMS, function, raised, failure);
    void *callable = guard ? python.PyCFunction_NewEx(&method, guard, NULL) : NULL;
    python.Py_DecRef(guard);
    python.PyGILState_Release(state);
    return callable;
}
