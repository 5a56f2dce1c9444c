/* The Python face of the hooks. */
#include "hooks.h"

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *classifier = NULL, *handler = NULL;
    if (!PyArg_ParseTuple(args, "|OO", &classifier, &handler)) return NULL;
    set_classifier(classifier);
    SET_HANDLER(error_handler, Py_XNewRef(handler));
    Py_RETURN_NONE;
}

static PyObject *set_listening(PyObject *Py_UNUSED(module), PyObject *wanted) {
    listening = wanted == Py_True;
    Py_RETURN_NONE;
}

static PyObject *swap_state(PyObject *Py_UNUSED(module), PyObject *wanted) {
    long state = PyLong_AsLong(wanted);
    if (state < FREE || state > QUIET) return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "no such state");
    enum state before = thread_state;
    thread_state = state;
    return PyLong_FromLong(before);
}

static PyObject *user_frame(PyObject *Py_UNUSED(module), PyObject *from) {
    PyFrameObject *found;
    int origin = find_user_frame(PyFrame_Check(from) ? (PyFrameObject *)from : PyEval_GetFrame(), &found);
    if (origin < 0) return NULL;
    return found ? (PyObject *)found : Py_NewRef(origin == IMPORT ? Py_False : Py_None);
}

static PyMethodDef functions[] = {
    {"configure", configure, METH_VARARGS, NULL},
    {"set_listening", set_listening, METH_O, NULL},
    {"swap_state", swap_state, METH_O, NULL},
    {"user_frame", user_frame, METH_O, NULL},
    {"note_with_line", note_with_line, METH_VARARGS, NULL},
    {"hook_slot", hook_slot, METH_VARARGS, NULL},
    {"unhook_slots", unhook_slots, METH_NOARGS, NULL},
    {"set_numpy", set_numpy, METH_VARARGS, NULL},
    {"add_numpy", add_numpy, METH_VARARGS, NULL},
    {"patch_numpy", patch_numpy, METH_O, NULL},
    {"route_numpy", route_numpy, METH_VARARGS, NULL},
    {"set_tally", set_tally, METH_VARARGS, NULL},
    {"add_call", add_call, METH_VARARGS, NULL},
    {"cupti_callbacks", cupti_callbacks, METH_VARARGS, NULL},
    {"take_cupti_buffers", take_cupti_buffers, METH_NOARGS, NULL},
    {"open_ticket", open_ticket, METH_NOARGS, NULL},
    {"close_ticket", close_ticket, METH_NOARGS, NULL},
    {"find_launch", find_launch, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "flopline._native.numpy_hooks",
    .m_size = -1,
    .m_methods = functions,
};

#ifdef Py_GIL_DISABLED
PyObject *guard;
#endif

PyMODINIT_FUNC PyInit_numpy_hooks(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &HookType) < 0) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    guard = Py_XNewRef(module);
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) Py_CLEAR(module);
#endif
    return module;
}
