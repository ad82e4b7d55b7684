/* Deleters for CPython bindings. A ctypes callback cannot be one: it may be called with an
 * exception pending, or after the interpreter is gone. Python's functions are looked up in the
 * process, so the library does not depend on them. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "adjit.h"
#include "runtime/dlpack.h"

static struct {
    int (*Py_IsInitialized)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int state);
    void (*Py_DecRef)(void *object);
    int (*PyCapsule_IsValid)(void *capsule, const char *name);
    void *(*PyCapsule_GetPointer)(void *capsule, const char *name);
} python;

static bool found_python;

static bool find(void *process, const char *name, void *slot)
{
    void *symbol = dlsym(process, name);
    memcpy(slot, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

#define FIND(name) find(process, #name, (void *)&python.name)

static void find_python(void)
{
    void *process = dlopen(NULL, RTLD_LAZY);
    if (!process)
        return;
    found_python = FIND(Py_IsInitialized) && FIND(PyGILState_Ensure) && FIND(PyGILState_Release) &&
                   FIND(Py_DecRef) && FIND(PyCapsule_IsValid) && FIND(PyCapsule_GetPointer);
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
