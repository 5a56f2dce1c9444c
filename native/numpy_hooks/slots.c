/* Hooks in a type's own slots. They see every instance, however old, and change no identity. */
#include "hooks.h"

enum kind { CALL, CONSTRUCT, GETITEM, SETITEM };

/* Entries outlive their hooks, because a subclass may have copied the patched slot. */
typedef struct {
    PyTypeObject *type;
    enum kind kind;
    void *original;
    PyObject *handler; /* NULL once unhooked */
    bool always, had_vectorcall;
} Slot;

static Slot slots[64];
static size_t slot_count;

static Slot *find_slot(PyTypeObject *type, enum kind kind) {
    for (; type; type = type->tp_base)
        for (Slot *slot = slots; slot < slots + slot_count; slot++)
            if (slot->type == type && slot->kind == kind) return slot;
    return NULL;
}

typedef struct {
    Slot *slot;
    PyObject *self, *args, *kwargs;
} SlotCall;

static PyObject *run_slot(void *context) {
    SlotCall *call = context;
    void *original = call->slot->original;
    PyObject **items = PySequence_Fast_ITEMS(call->args);
    switch (call->slot->kind) {
    case CALL:
        return ((ternaryfunc)original)(call->self, call->args, call->kwargs);
    case GETITEM:
        return ((binaryfunc)original)(items[0], items[1]);
    default:
        return ((objobjargproc)original)(items[0], items[1], items[2]) ? NULL : Py_NewRef(Py_None);
    }
}

static PyObject *call_slot(Slot *slot, PyObject *self, PyObject *args, PyObject *kwargs) {
    SlotCall call = {slot, self, args, kwargs};
    PyObject *handler = slot->handler;
    if (!handler) return run_slot(&call);
    return intercept(handler, slot->always, self, args, kwargs, run_slot, &call);
}

static PyObject *on_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    return call_slot(find_slot(Py_TYPE(self), CALL), self, args, kwargs);
}

typedef struct {
    vectorcallfunc original;
    PyObject *type, *const *items, *names, *args, *kwargs;
    size_t count;
} Construction;

static PyObject *run_construction(void *context) {
    Construction *call = context;
    if (call->original) return call->original(call->type, call->items, call->count, call->names);
    return Py_TYPE(call->type)->tp_call(call->type, call->args, call->kwargs);
}

static PyObject *on_construct(PyObject *type, PyObject *const *items, size_t flags, PyObject *names) {
    Slot *slot = find_slot((PyTypeObject *)type, CONSTRUCT);
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    PyObject *args = pack_tuple(NULL, items, count);
    PyObject *kwargs = args ? pack_keywords(items + count, names) : NULL;
    Construction call = {slot->original, type, items, names, args, kwargs, flags};
    PyObject *result = NULL, *handler = slot->handler;
    if (kwargs && handler)
        result = intercept(handler, slot->always, type, args, kwargs, run_construction, &call);
    else if (kwargs)
        result = run_construction(&call);
    Py_XDECREF(args);
    Py_XDECREF(kwargs);
    return result;
}

static PyObject *on_getitem(PyObject *self, PyObject *index) {
    Slot *slot = find_slot(Py_TYPE(self), GETITEM);
    if (!listening) return ((binaryfunc)slot->original)(self, index);
    PyObject *args = PyTuple_Pack(2, self, index);
    PyObject *result = args ? call_slot(slot, self, args, NULL) : NULL;
    Py_XDECREF(args);
    return result;
}

static int on_setitem(PyObject *self, PyObject *index, PyObject *value) {
    Slot *slot = find_slot(Py_TYPE(self), SETITEM);
    if (!listening || !value) return ((objobjargproc)slot->original)(self, index, value);
    PyObject *args = PyTuple_Pack(3, self, index, value);
    PyObject *result = args ? call_slot(slot, self, args, NULL) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static void *const replacements[] = {on_call, on_construct, on_getitem, on_setitem};

static void **place_of(PyTypeObject *type, enum kind kind) {
    if (kind == CALL) return (void **)&type->tp_call;
    if (kind == CONSTRUCT) return (void **)&type->tp_vectorcall;
    if (!type->tp_as_mapping) return NULL;
    return kind == GETITEM ? (void **)&type->tp_as_mapping->mp_subscript
                           : (void **)&type->tp_as_mapping->mp_ass_subscript;
}

PyObject *hook_slot(PyObject *Py_UNUSED(module), PyObject *args) {
    PyTypeObject *type;
    PyObject *handler;
    int kind, always;
    if (!PyArg_ParseTuple(args, "O!iOp", &PyType_Type, &type, &kind, &handler, &always)) return NULL;
    void **place = kind >= CALL && kind <= SETITEM ? place_of(type, kind) : NULL;
    if (!place || (!*place && kind != CONSTRUCT))
        return PyErr_Format(PyExc_TypeError, "%s has no such slot", type->tp_name);

    Slot *slot = find_slot(type, kind);
    void *original = *place == replacements[kind] ? slot->original : *place;
    if (!slot || slot->type != type) {
        if (slot_count == sizeof slots / sizeof *slots)
            return PyErr_Format(PyExc_OverflowError, "too many hooked slots");
        slot = &slots[slot_count++];
        *slot = (Slot){.type = (PyTypeObject *)Py_NewRef((PyObject *)type), .kind = kind};
        slot->had_vectorcall = kind == CALL && type->tp_flags & Py_TPFLAGS_HAVE_VECTORCALL;
    }
    slot->original = original;
    slot->always = always;
    SET_HANDLER(slot->handler, Py_NewRef(handler));
    *place = replacements[kind];
    /* Without this flag the interpreter goes through tp_call. */
    if (slot->had_vectorcall) type->tp_flags &= ~Py_TPFLAGS_HAVE_VECTORCALL;
    Py_RETURN_NONE;
}

PyObject *unhook_slots(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    for (Slot *slot = slots; slot < slots + slot_count; slot++) {
        void **place = place_of(slot->type, slot->kind);
        if (*place == replacements[slot->kind]) {
            *place = slot->original;
            if (slot->had_vectorcall) slot->type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
        }
        SET_HANDLER(slot->handler, NULL);
    }
    Py_RETURN_NONE;
}
