/* Finds the innermost frame of the user's own code. */
#include "hooks.h"

static PyObject *classify;

/* Python's verdicts on recent files. Holding the name keeps its address from being reused. */
enum { FILES = 1024 };
static struct {
    PyObject *name;
    enum origin origin;
} files[FILES];

static Py_ssize_t file_name_offset; /* in a code object, where it differs by version */

void set_classifier(PyObject *classifier) {
    ONE_THREAD_AT_A_TIME;
    for (PyMemberDef *member = PyCode_Type.tp_members; member->name; member++)
        if (strcmp(member->name, "co_filename") == 0) file_name_offset = member->offset;
    SET_HANDLER(classify, Py_XNewRef(classifier));
    for (size_t i = 0; i < FILES; i++) Py_CLEAR(files[i].name);
}

static int origin_of(PyFrameObject *frame) {
    if (!classify) return LIBRARY;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *name = *(PyObject **)((char *)code + file_name_offset);
    Py_DECREF(code); /* the frame still holds it */
    size_t index = mix(0, (uintptr_t)name) % FILES;
    if (files[index].name == name) return files[index].origin;

    PyObject *verdict = PyObject_CallOneArg(classify, name);
    if (!verdict) return -1;
    int origin = PyLong_AsLong(verdict);
    Py_DECREF(verdict);
    if (origin < 0) return -1;
    files[index].origin = origin;
    Py_XSETREF(files[index].name, Py_NewRef(name));
    return origin;
}

/* Returns USER with a new reference in `found`; IMPORT if a library is being imported; LIBRARY if
 * the user has no frame on this stack; or -1 with an exception. */
int find_user_frame(PyFrameObject *from, PyFrameObject **found) {
    ONE_THREAD_AT_A_TIME;
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)from);
    *found = NULL;
    while (frame) {
        int origin = origin_of(frame);
        if (origin == USER)
            *found = frame;
        else if (origin != LIBRARY)
            Py_DECREF((PyObject *)frame);
        if (origin != LIBRARY) return origin;
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    return LIBRARY;
}

/* Python code that runs between waits for a device finds its caches cold, and takes five times as
 * long. So this only takes notes, and Python reads many of them at once. */
PyObject *note_with_line(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *notes, *read, *first, *second;
    Py_ssize_t batch;
    PyFrameObject *frame;
    if (!PyArg_ParseTuple(args, "O!nOOO", &PyList_Type, &notes, &batch, &read, &first, &second))
        return NULL;
    if (find_user_frame(PyEval_GetFrame(), &frame) < 0) return NULL;
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : Py_NewRef(Py_None);
    int line = frame ? PyFrame_GetLineNumber(frame) : 0;
    PyObject *note = Py_BuildValue("OONi", first, second, code, line);
    Py_XDECREF((PyObject *)frame);
    int failed = !note || PyList_Append(notes, note) < 0;
    Py_XDECREF(note);
    if (failed) return NULL;
    return PyList_GET_SIZE(notes) < batch ? Py_NewRef(Py_None) : PyObject_CallNoArgs(read);
}
