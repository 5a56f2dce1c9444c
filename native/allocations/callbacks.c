/* Callbacks from Python that count loops. Written in Python they would be slow, and compilers such
 * as Numba and torch.compile would see them. */
#include "allocations.h"

#include <string.h>

/* All of these are in Python's stable interface or, for the first, its public one. */
int PySys_AddAuditHook(int (*)(const char *, void *, void *), void *);
void *PyTuple_GetItem(void *tuple, ptrdiff_t index);
ptrdiff_t PyTuple_Size(void *tuple);
void *PyObject_CallObject(void *callable, void *arguments);
void *PyObject_Str(void *object);
int PyUnicode_CompareWithASCIIString(void *string, const char *text);
void Py_DecRef(void *object);

static void *callback;

static int hear(const char *event, void *arguments, void *unused) {
    (void)unused;
    if (!callback || strcmp(event, "object.__getattr__") || PyTuple_Size(arguments) != 2)
        return 0;
    void *name = PyObject_Str(PyTuple_GetItem(arguments, 1));
    if (!name)
        return -1;
    bool is_code = !PyUnicode_CompareWithASCIIString(name, "__code__");
    Py_DecRef(name);
    if (!is_code)
        return 0;
    void *result = PyObject_CallObject(callback, arguments);
    Py_DecRef(result);
    return result ? 0 : -1;
}

/* Calls back with the function and the attribute's name when anything asks for a `__code__`. An
 * audit hook written in Python would make every id() and sys._getframe() several times slower.
 * The caller keeps `callable` alive until it passes NULL. */
EXPORT void on_code_request(void *callable) {
    static bool added;
    if (!added)
        added = !PySys_AddAuditHook(hear, NULL);
    callback = callable;
}

/* PyMethodDef, and the interface of PEP 523, by which torch.compile takes over each new frame. */
struct method {
    const char *name;
    void *function;
    int flags;
    const char *doc;
};
enum { METH_FASTCALL = 0x80 };
void *PyCFunction_NewEx(struct method *, void *self, void *module);
void *PyObject_Vectorcall(void *callable, void *const *arguments, size_t count, void *names)
    __attribute__((weak)); /* exported from 3.12, like sys.monitoring */
void *PyInterpreterState_Get(void);
void *_PyInterpreterState_GetEvalFrameFunc(void *interpreter);
void _PyInterpreterState_SetEvalFrameFunc(void *interpreter, void *evaluator);
void *_PyEval_EvalFrameDefault(void *thread_state, void *frame, int throwing);

void *PyObject_GetAttr(void *object, void *name);
int PyObject_SetAttr(void *object, void *name, void *value);
void *PyUnicode_InternFromString(const char *text);
ptrdiff_t PyLong_AsSsize_t(void *number);
void *PyLong_FromSsize_t(ptrdiff_t value);
void Py_IncRef(void *object);
int PyObject_IsInstance(void *object, void *type);
int PyErr_ExceptionMatches(void *type);
void PyErr_Clear(void);
extern void *PyExc_RecursionError;
extern char _Py_NoneStruct[], PyTuple_Type[];

/* Calls in Python's own evaluator, where no compiler sees it. */
static void *call_unseen(void *callable, void *const *arguments, ptrdiff_t count) {
    void *interpreter = PyInterpreterState_Get();
    void *evaluator = _PyInterpreterState_GetEvalFrameFunc(interpreter);
    if (evaluator == _PyEval_EvalFrameDefault)
        return PyObject_Vectorcall(callable, arguments, count, NULL);
    _PyInterpreterState_SetEvalFrameFunc(interpreter, _PyEval_EvalFrameDefault);
    void *result = PyObject_Vectorcall(callable, arguments, count, NULL);
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) == _PyEval_EvalFrameDefault)
        _PyInterpreterState_SetEvalFrameFunc(interpreter, evaluator);
    return result;
}

/* The latest callback, if it answered with a tuple of a loop's counter: the same event again would
 * only count that loop's next iteration. */
static struct {
    void *callable, *code, *counter, *attribute;
    ptrdiff_t offset;
} repeat;

/* Does what LoopCounter.tick does, unless a reading is due. */
static bool tick(void) {
    void *number = PyObject_GetAttr(repeat.counter, repeat.attribute);
    ptrdiff_t left = PyLong_AsSsize_t(number);
    Py_DecRef(number);
    if (left <= 1 || !(number = PyLong_FromSsize_t(left - 1)))
        return false;
    PyObject_SetAttr(repeat.counter, repeat.attribute, number);
    Py_DecRef(number);
    return true;
}

/* Every event's first arguments are a code object and an offset in it. */
static void *on_event(void *callable, void *const *arguments, ptrdiff_t count) {
    ptrdiff_t offset = PyLong_AsSsize_t(arguments[1]);
    bool same_place = arguments[0] == repeat.code && offset == repeat.offset;
    if (callable != repeat.callable || !same_place || !tick()) {
        repeat.callable = NULL;
        void *answer = call_unseen(callable, arguments, count);
        if (!answer && PyErr_ExceptionMatches(PyExc_RecursionError)) {
            PyErr_Clear(); /* the program should meet its limit by itself */
        } else if (answer && PyObject_IsInstance(answer, PyTuple_Type)) {
            repeat.counter = PyTuple_GetItem(answer, 0); /* the caller keeps it alive for good */
            repeat.callable = callable, repeat.code = arguments[0], repeat.offset = offset;
            Py_DecRef(answer);
        } else {
            return answer;
        }
    }
    Py_IncRef(_Py_NoneStruct);
    return _Py_NoneStruct;
}

/* Wraps a callback for sys.monitoring. */
EXPORT void *monitoring_callback(void *callable) {
    static struct method method = {"flopline", on_event, METH_FASTCALL, NULL};
    repeat.attribute = PyUnicode_InternFromString("_left");
    return PyCFunction_NewEx(&method, callable, NULL);
}
