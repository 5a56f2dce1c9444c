/* Lets one build of the hooks load into every supported CPython that has the GIL, since the program
 * may run in another Python than flopline does. That is the stable ABI of 3.11, and the few structs
 * and functions below, which have not changed since. A free-threaded Python has no stable ABI that
 * these versions share, so it gets its own build. */
#pragma once

#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030b0000
#endif

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>
#include <structmember.h>

#ifndef Py_GIL_DISABLED

typedef PyObject *(*vectorcallfunc)(PyObject *, PyObject *const *, size_t, PyObject *);

typedef struct {
    lenfunc mp_length;
    binaryfunc mp_subscript;
    objobjargproc mp_ass_subscript;
} PyMappingMethods;

struct _typeobject {
    PyVarObject ob_base;
    const char *tp_name;
    Py_ssize_t tp_basicsize, tp_itemsize;
    destructor tp_dealloc;
    Py_ssize_t tp_vectorcall_offset;
    void *tp_getattr, *tp_setattr, *tp_as_async;
    reprfunc tp_repr;
    void *tp_as_number, *tp_as_sequence;
    PyMappingMethods *tp_as_mapping;
    hashfunc tp_hash;
    ternaryfunc tp_call;
    reprfunc tp_str;
    getattrofunc tp_getattro;
    setattrofunc tp_setattro;
    void *tp_as_buffer;
    unsigned long tp_flags;
    void *tp_doc, *tp_traverse, *tp_clear;
    richcmpfunc tp_richcompare;
    Py_ssize_t tp_weaklistoffset;
    void *tp_iter, *tp_iternext;
    PyMethodDef *tp_methods;
    PyMemberDef *tp_members;
    PyGetSetDef *tp_getset;
    PyTypeObject *tp_base;
    PyObject *tp_dict;
    descrgetfunc tp_descr_get;
    void *tp_descr_set;
    Py_ssize_t tp_dictoffset;
    void *tp_init;
    allocfunc tp_alloc;
    newfunc tp_new;
    freefunc tp_free;
    void *tp_is_gc, *tp_bases, *tp_mro, *tp_cache, *tp_subclasses, *tp_weaklist, *tp_del;
    unsigned int tp_version_tag;
    void *tp_finalize;
    vectorcallfunc tp_vectorcall;
    void *later_fields[16];
};

typedef struct {
    PyObject_HEAD
    PyMethodDef *m_ml;
    PyObject *m_self, *m_module, *m_weakreflist;
    vectorcallfunc vectorcall;
} PyCFunctionObject;

typedef struct {
    PyObject_HEAD
    PyObject *d_type, *d_name, *d_qualname;
    PyMethodDef *d_method;
} PyMethodDescrObject;

extern PyTypeObject PyCode_Type, PyFrame_Type, PyFunction_Type;
PyFrameObject *PyFrame_GetBack(PyFrameObject *frame);
int PyFrame_GetLasti(PyFrameObject *frame);
PyObject *PyMethod_New(PyObject *function, PyObject *self);
PyObject *PyObject_CallOneArg(PyObject *callable, PyObject *argument);

/* A tuple's items follow its header, whose size varies. A list's header ends in a pointer to them. */
static inline PyObject **items_of(PyObject *sequence) {
    return PyList_CheckExact(sequence) ? *(PyObject ***)((PyVarObject *)sequence + 1)
                                       : (PyObject **)((char *)sequence + PyTuple_Type.tp_basicsize);
}

#undef PySequence_Fast_GET_SIZE
#undef PySequence_Fast_ITEMS
#define PySequence_Fast_GET_SIZE(sequence) (((PyVarObject *)(sequence))->ob_size)
#define PySequence_Fast_ITEMS items_of
#define PyList_GET_SIZE PySequence_Fast_GET_SIZE
#define PyTuple_GET_SIZE PySequence_Fast_GET_SIZE
#define PyTuple_GET_ITEM(tuple, index) (items_of(tuple)[index])
#define PyTuple_SET_ITEM PyTuple_SetItem
#define PyFrame_Check(object) Py_IS_TYPE(object, &PyFrame_Type)
#define PyFunction_Check(object) Py_IS_TYPE(object, &PyFunction_Type)
#define PyVectorcall_NARGS(flags) ((Py_ssize_t)((flags) & ((size_t)-1 >> 1)))
#define Py_TPFLAGS_HAVE_VECTORCALL (1UL << 11)

#undef Py_SETREF
#undef Py_XSETREF
#define Py_SETREF Py_XSETREF
#define Py_XSETREF(place, value)                                                                   \
    do {                                                                                           \
        PyObject *old = (PyObject *)(place);                                                       \
        (place) = (value);                                                                         \
        Py_XDECREF(old);                                                                           \
    } while (0)

/* Later headers take None for immortal, which it is not in 3.11. */
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_NewRef(Py_None)

#endif
