/* Points NumPy's entry points at `observe`, in place, so that earlier aliases are seen too.
 *
 * The number slots are left alone: NumPy reuses a temporary only if its operator was called
 * straight from the interpreter. Operators reach their ufunc anyway. */
#include "hooks.h"

typedef struct {
    void **place;
    void *original, *replacement;
    Operation operation;
    PyObject *callable; /* for a vectorcall */
    PyMethodDef *method;
} Patch;

enum { PATCHES = 2048, METHODS = 256, LOOKUP = 4 * PATCHES };
static Patch patches[PATCHES], *methods[METHODS], *by_callable[LOOKUP];
static Patch *getitem, *setitem, *transpose;
static size_t patch_count, method_count;
static bool patched;
PyTypeObject *array_type;
bool wide_itemsize;

typedef struct {
    Patch *patch;
    PyObject *self;
    void *a, *b, *c; /* the other arguments of the C function */
} RawCall;

/* Ufuncs, array-function dispatchers and Cython functions each hold their own vectorcall. */

static Patch **lookup(PyObject *callable) {
    size_t index = mix(0, (uintptr_t)callable) % LOOKUP;
    while (by_callable[index] && by_callable[index]->callable != callable) index = (index + 1) % LOOKUP;
    return &by_callable[index];
}

static PyObject *run_vectorcall(void *context) {
    RawCall *call = context;
    return ((vectorcallfunc)call->patch->original)(call->self, call->a, (size_t)call->b, call->c);
}

static PyObject *on_vectorcall(PyObject *callable, PyObject *const *args, size_t flags, PyObject *names) {
    RawCall call = {*lookup(callable), callable, (void *)args, (void *)flags, names};
    Arguments arguments = {.args = args, .count = PyVectorcall_NARGS(flags), .names = names};
    return observe(&call.patch->operation, &arguments, run_vectorcall, &call);
}

/* Methods and builtin functions are not told which they are, so each gets its own trampoline. In
 * every calling convention they take up to four words, all in registers, so one shape serves. */

typedef PyObject *(*any_method)(PyObject *, void *, void *, void *);

static PyObject *run_method(void *context) {
    RawCall *call = context;
    return ((any_method)call->patch->original)(call->self, call->a, call->b, call->c);
}

static __attribute__((noinline)) PyObject *on_method(PyObject *self, void *a, void *b, void *c, int index) {
    RawCall call = {methods[index], self, a, b, c};
    int flags = call.patch->method->ml_flags;
    PyObject *only = a;
    Arguments arguments = {.self = self && !PyModule_Check(self) ? self : NULL};
    if (flags & METH_FASTCALL) {
        arguments.args = a;
        arguments.count = (Py_ssize_t)b;
        arguments.names = flags & METH_KEYWORDS ? c : NULL;
    } else if (flags & METH_VARARGS) {
        arguments.args = PySequence_Fast_ITEMS(only);
        arguments.count = PyTuple_GET_SIZE(only);
        arguments.keywords = flags & METH_KEYWORDS ? b : NULL;
    } else if (flags & METH_O) {
        arguments.args = &only;
        arguments.count = 1;
    }
    return observe(&call.patch->operation, &arguments, run_method, &call);
}

#define SIXTEEN(F, n)                                                                              \
    F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9) F(n##a)        \
    F(n##b) F(n##c) F(n##d) F(n##e) F(n##f)
#define EACH_METHOD(F)                                                                             \
    SIXTEEN(F, 0x0) SIXTEEN(F, 0x1) SIXTEEN(F, 0x2) SIXTEEN(F, 0x3) SIXTEEN(F, 0x4)                \
    SIXTEEN(F, 0x5) SIXTEEN(F, 0x6) SIXTEEN(F, 0x7) SIXTEEN(F, 0x8) SIXTEEN(F, 0x9)                \
    SIXTEEN(F, 0xa) SIXTEEN(F, 0xb) SIXTEEN(F, 0xc) SIXTEEN(F, 0xd) SIXTEEN(F, 0xe) SIXTEEN(F, 0xf)
#define DEFINE_TRAMPOLINE(n)                                                                       \
    static PyObject *trampoline_##n(PyObject *self, void *a, void *b, void *c) {                   \
        return on_method(self, a, b, c, n);                                                        \
    }
#define NAME_TRAMPOLINE(n) trampoline_##n,
EACH_METHOD(DEFINE_TRAMPOLINE)
static const any_method trampolines[METHODS] = {EACH_METHOD(NAME_TRAMPOLINE)};

/* CPython hashes a builtin function by its C pointer. Numba and others key their tables by
 * np.zeros and its like, so the hash must stay that of the original pointer. */
static hashfunc builtin_hash;

static Py_hash_t stable_hash(PyObject *function) {
    PyCFunctionObject copy = *(PyCFunctionObject *)function;
    PyMethodDef method = *copy.m_ml;
    for (size_t i = 0; i < method_count; i++)
        if (methods[i]->method == copy.m_ml) method.ml_meth = methods[i]->original;
    copy.m_ml = &method;
    return builtin_hash((PyObject *)&copy);
}

/* Indexing and `.T`. */

static PyObject *run_binary(void *context) {
    RawCall *call = context;
    return ((binaryfunc)call->patch->original)(call->self, call->a);
}

static PyObject *run_setitem(void *context) {
    RawCall *call = context;
    return ((objobjargproc)call->patch->original)(call->self, call->a, call->b) ? NULL : Py_NewRef(Py_None);
}

static PyObject *on_getitem(PyObject *self, PyObject *index) {
    RawCall call = {getitem, self, index, NULL, NULL};
    return observe(&getitem->operation, &(Arguments){self, &index, 1, NULL, NULL}, run_binary, &call);
}

static int on_setitem(PyObject *self, PyObject *index, PyObject *value) {
    if (!value) return ((objobjargproc)setitem->original)(self, index, value);
    RawCall call = {setitem, self, index, value, NULL};
    Arguments arguments = {self, (PyObject *[]){index, value}, 2, NULL, NULL};
    PyObject *result = observe(&setitem->operation, &arguments, run_setitem, &call);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *on_transpose(PyObject *self, void *closure) {
    RawCall call = {transpose, self, closure, NULL, NULL};
    return observe(&transpose->operation, &(Arguments){.self = self}, run_binary, &call);
}

static Patch *add_patch(void *place, void *replacement, Operation operation) {
    for (size_t i = 0; i < patch_count; i++)
        if (patches[i].place == place) return NULL;
    if (patch_count == PATCHES || !*(void **)place) return NULL;
    Patch *patch = &patches[patch_count++];
    *patch = (Patch){place, *(void **)place, replacement, operation, NULL, NULL};
    Py_INCREF(operation.label);
    if (patched) *patch->place = replacement;
    return patch;
}

PyObject *set_numpy(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *get_label, *set_label, *transpose_label;
    PyTypeObject *type;
    int wide;
    if (!PyArg_ParseTuple(args, "O!pOOO", &PyType_Type, &type, &wide, &get_label, &set_label, &transpose_label))
        return NULL;
    if (array_type) Py_RETURN_NONE;
    array_type = (PyTypeObject *)Py_NewRef((PyObject *)type);
    wide_itemsize = wide;
    PyMappingMethods *mapping = type->tp_as_mapping;
    getitem = add_patch(&mapping->mp_subscript, on_getitem, (Operation){get_label, 1, ALL_BUT_FIRST});
    setitem = add_patch(&mapping->mp_ass_subscript, on_setitem, (Operation){set_label, 2, ASSIGNMENT});
    for (PyGetSetDef *each = type->tp_getset; each->name; each++)
        if (strcmp(each->name, "T") == 0)
            transpose = add_patch(&each->get, on_transpose, (Operation){transpose_label, 0, NO_BYTES});
    Py_RETURN_NONE;
}

PyObject *add_numpy(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *callable;
    Operation operation;
    int rule;
    if (!PyArg_ParseTuple(args, "OOni", &callable, &operation.label, &operation.inputs, &rule)) return NULL;
    operation.rule = rule;
    PyTypeObject *type = Py_TYPE(callable);
    PyMethodDef *method = type == &PyCFunction_Type      ? ((PyCFunctionObject *)callable)->m_ml
                          : type == &PyMethodDescr_Type ? ((PyMethodDescrObject *)callable)->d_method
                                                         : NULL;
    Patch *patch = NULL;
    if (method) {
        if (method_count < METHODS && !(method->ml_flags & METH_METHOD))
            patch = add_patch(&method->ml_meth, trampolines[method_count], operation);
        if (patch) {
            patch->method = method;
            methods[method_count++] = patch;
        }
    } else if (type->tp_vectorcall_offset > 0 && !PyType_Check(callable) && !PyFunction_Check(callable)) {
        patch = add_patch((char *)callable + type->tp_vectorcall_offset, on_vectorcall, operation);
        if (patch) {
            patch->callable = Py_NewRef(callable);
            *lookup(callable) = patch;
        }
    }
    return PyBool_FromLong(patch != NULL);
}

PyObject *patch_numpy(PyObject *Py_UNUSED(module), PyObject *wanted) {
    patched = wanted == Py_True;
    if (!builtin_hash) builtin_hash = PyCFunction_Type.tp_hash;
    PyCFunction_Type.tp_hash = patched ? stable_hash : builtin_hash;
    for (Patch *patch = patches; patch < patches + patch_count; patch++)
        *patch->place = patched ? patch->replacement : patch->original;
    Py_RETURN_NONE;
}
