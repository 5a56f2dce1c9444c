/* Runs a call between a Python handler and the finisher that the handler returns. */
#include "hooks.h"

_Thread_local enum state thread_state;
bool listening;
PyObject *error_handler;

static PyObject *take_error(void) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return error;
}

static void restore_error(PyObject *error) {
    PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(error)), error, PyException_GetTraceback(error));
}

/* A fault in flopline must not become the program's. Returns -1 if the pending exception belongs
 * to the program after all, as KeyboardInterrupt and those of its signal handlers do. */
int survive_error(void) {
    PyObject *error = take_error();
    PyObject *handler = error_handler, *ours = handler ? PyObject_CallOneArg(handler, error) : NULL;
    bool survived = ours == Py_True;
    Py_XDECREF(ours);
    if (survived)
        Py_DECREF(error);
    else
        restore_error(error);
    return survived ? 0 : -1;
}

/* Tells the finisher the result, or NotImplemented if the call raised. */
static PyObject *finish(PyObject *finisher, PyObject *result) {
    PyObject *error = result ? NULL : take_error();
    PyObject *replacement = PyObject_CallOneArg(finisher, result ? result : Py_NotImplemented);
    if (!replacement && survive_error() < 0) {
        Py_XDECREF(error);
        Py_XDECREF(result);
        return NULL;
    }
    if (error)
        restore_error(error);
    else if (replacement && replacement != Py_None)
        Py_SETREF(result, Py_NewRef(replacement));
    Py_XDECREF(replacement);
    return result;
}

PyObject *intercept(PyObject *handler, bool always, PyObject *function, PyObject *args,
                    PyObject *kwargs, runner run, void *context) {
    enum state before = thread_state;
    if (!error_handler || (always ? before == QUIET : before != FREE || !listening))
        return run(context);

    PyObject *keywords = kwargs ? Py_NewRef(kwargs) : PyDict_New();
    if (!keywords) return NULL;
    thread_state = QUIET;
    Py_INCREF(handler); /* another thread may remove the hook meanwhile */
    PyObject *finisher = PyObject_CallFunctionObjArgs(handler, function, args, keywords, NULL);
    Py_DECREF(handler);
    Py_DECREF(keywords);

    PyObject *result = NULL;
    if (finisher && finisher != Py_None) {
        thread_state = always ? before : IN_OPERATION;
        result = run(context);
        thread_state = QUIET;
        result = finish(finisher, result);
    } else if (finisher || survive_error() == 0) {
        thread_state = before;
        result = run(context);
    }
    thread_state = before;
    Py_XDECREF(finisher);
    return result;
}

PyObject *pack_tuple(PyObject *first, PyObject *const *items, Py_ssize_t count) {
    Py_ssize_t offset = first != NULL;
    PyObject *tuple = PyTuple_New(offset + count);
    if (!tuple) return NULL;
    if (first) PyTuple_SET_ITEM(tuple, 0, Py_NewRef(first));
    for (Py_ssize_t i = 0; i < count; i++) PyTuple_SET_ITEM(tuple, offset + i, Py_NewRef(items[i]));
    return tuple;
}

PyObject *pack_keywords(PyObject *const *values, PyObject *names) {
    PyObject *keywords = PyDict_New();
    for (Py_ssize_t i = 0; keywords && names && i < PyTuple_GET_SIZE(names); i++)
        if (PyDict_SetItem(keywords, PyTuple_GET_ITEM(names, i), values[i]) < 0) Py_CLEAR(keywords);
    return keywords;
}

/* A Hook stands in for a function or method, and passes for it in all but identity. Hooks live as
 * long as the libraries that hold them, so they take no part in garbage collection. */
typedef struct {
    PyObject_HEAD
    PyObject *original, *handler, *idle, *weak_references;
    int always;
} Hook;

typedef struct {
    PyObject *function, *args, *kwargs;
} PlainCall;

static PyObject *run_plain(void *context) {
    PlainCall *call = context;
    return PyObject_Call(call->function, call->args, call->kwargs);
}

static PyObject *hook_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    Hook *hook = (Hook *)self;
    PlainCall call = {hook->original, args, kwargs};
    enum state before = thread_state;
    if (!hook->idle || !error_handler || listening || before == QUIET || !PyTuple_GET_SIZE(args))
        return intercept(hook->handler, hook->always, hook->original, args, kwargs, run_plain, &call);
    PyObject *result = run_plain(&call);
    if (!result) return NULL;
    thread_state = QUIET;
    PyObject *heard = PyObject_CallFunctionObjArgs(hook->idle, PyTuple_GET_ITEM(args, 0), result, NULL);
    if (!heard && survive_error() < 0) Py_CLEAR(result);
    Py_XDECREF(heard);
    thread_state = before;
    return result;
}

static PyObject *hook_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *original, *handler, *idle = Py_None;
    int always;
    if (!PyArg_ParseTuple(args, "OOp|O", &original, &handler, &always, &idle)) return NULL;
    Hook *hook = (Hook *)type->tp_alloc(type, 0);
    if (!hook) return NULL;
    hook->original = Py_NewRef(original);
    hook->handler = Py_NewRef(handler);
    hook->idle = idle == Py_None ? NULL : Py_NewRef(idle);
    hook->always = always;
    return (PyObject *)hook;
}

static void hook_dealloc(PyObject *self) {
    PyObject_ClearWeakRefs(self);
    Py_DECREF(((Hook *)self)->original);
    Py_DECREF(((Hook *)self)->handler);
    Py_XDECREF(((Hook *)self)->idle);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *hook_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    bool binds = Py_TYPE(((Hook *)self)->original)->tp_descr_get && instance && instance != Py_None;
    return binds ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *hook_getattr(PyObject *self, PyObject *name) {
    if (PyUnicode_CompareWithASCIIString(name, "__reduce_ex__") == 0 ||
        PyUnicode_CompareWithASCIIString(name, "__get__") == 0 ||
        PyUnicode_CompareWithASCIIString(name, "__call__") == 0)
        return PyObject_GenericGetAttr(self, name);
    return PyObject_GetAttr(((Hook *)self)->original, name);
}

static int hook_setattr(PyObject *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(((Hook *)self)->original, name, value);
}

static PyObject *hook_repr(PyObject *self) { return PyObject_Repr(((Hook *)self)->original); }

static Py_hash_t hook_hash(PyObject *self) { return PyObject_Hash(((Hook *)self)->original); }

static PyObject *hook_compare(PyObject *self, PyObject *other, int relation) {
    return PyObject_RichCompare(((Hook *)self)->original, other, relation);
}

/* Functions are pickled by module and name. If the hook has taken that place, so is the hook; if the
 * original is still there, the hook is pickled as `operator.getitem([original], 0)`. */
static PyObject *hook_reduce(PyObject *self, PyObject *Py_UNUSED(protocol)) {
    PyObject *original = ((Hook *)self)->original, *reduced = NULL;
    PyObject *name = PyObject_GetAttrString(original, "__qualname__");
    PyObject *home = name ? PyObject_GetAttrString(original, "__module__") : NULL;
    PyObject *module = home ? PyImport_GetModule(home) : NULL;
    PyObject *found = module ? PyObject_GetAttr(module, name) : NULL;
    if (name) PyErr_Clear();
    if (found == original) {
        PyObject *operator = PyImport_ImportModule("operator");
        if (operator) reduced = Py_BuildValue("N([O]i)", PyObject_GetAttrString(operator, "getitem"), original, 0);
        Py_XDECREF(operator);
    } else {
        reduced = Py_XNewRef(name);
    }
    Py_XDECREF(name);
    Py_XDECREF(home);
    Py_XDECREF(module);
    Py_XDECREF(found);
    return reduced;
}

static PyMethodDef hook_methods[] = {{"__reduce_ex__", hook_reduce, METH_O, NULL}, {0}};

PyTypeObject HookType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flopline._native.numpy_hooks.Hook",
    .tp_basicsize = sizeof(Hook),
    .tp_weaklistoffset = offsetof(Hook, weak_references),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = hook_new,
    .tp_dealloc = hook_dealloc,
    .tp_call = hook_call,
    .tp_descr_get = hook_bind,
    .tp_getattro = hook_getattr,
    .tp_setattro = hook_setattr,
    .tp_repr = hook_repr,
    .tp_hash = hook_hash,
    .tp_richcompare = hook_compare,
    .tp_methods = hook_methods,
};
