/* Adds each NumPy call to its row of the ledger without running Python, which is asked for a row
 * only when a line, an operation and its shapes first meet. */
#include "hooks.h"

#include "clock.h"

/* The leading fields of NumPy's structs, which its ABI fixes. */
typedef struct {
    PyObject_HEAD
    PyObject *scalar_type;
    char kind, code, byte_order, old_flags;
    int number;
    union {
        int itemsize; /* NumPy 1 */
        struct {
            uint64_t flags;
            Py_ssize_t itemsize;
        } wide; /* NumPy 2 */
    };
} Dtype;

typedef struct {
    PyObject_HEAD
    char *data;
    int dimensions;
    Py_ssize_t *shape, *strides;
    PyObject *base;
    Dtype *dtype;
} Array;

/* The ledger's layout, as in capture/operations/ledger.py. */
typedef struct {
    int64_t calls, bytes, host_nanoseconds, timed_calls, device_nanoseconds, other_nanoseconds, quickest_nanoseconds;
    int64_t stands_for;
} Row;

typedef struct {
    int64_t row, start, nanoseconds, thread;
} Span;

static Py_buffer row_memory, span_memory; /* the first span's `row` counts the others */
static Instant opened;
static double nanoseconds_per_tick; /* 0 while spans, which need the true clock, are still kept */
static PyObject *find_row, *numpy_handler, *foreign_types;

/* From the hash of a call to its row. It is emptied when half full, so memory stays flat. */
enum { CACHE = 1 << 15 };
static struct {
    uint64_t key;
    Py_ssize_t row;
} cache[CACHE];
static PyObject *cached_code; /* a list that keeps the hashed addresses from being reused */

enum { SHOWN_OPERANDS = 6 };
typedef struct {
    PyObject *arrays[SHOWN_OPERANDS];
    Py_ssize_t count;
    int64_t bytes, first_bytes;
    uint64_t hash;
} Operands;

static bool is_array(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return type == array_type || (type->tp_basicsize >= array_type->tp_basicsize && PyType_IsSubtype(type, array_type));
}

static int64_t size_of(const Array *array) {
    int64_t bytes = wide_itemsize ? array->dtype->wide.itemsize : array->dtype->itemsize;
    for (int i = 0; i < array->dimensions; i++) bytes *= array->shape[i];
    return bytes;
}

static inline void add_array(Operands *operands, PyObject *object) {
    Array *array = (Array *)object;
    int64_t bytes = size_of(array);
    operands->bytes += bytes;
    if (operands->count == 0) operands->first_bytes = bytes;
    if (operands->count == SHOWN_OPERANDS) return;
    operands->arrays[operands->count++] = object;
    /* The size stands for the first length, unless it is zero. */
    operands->hash = mix(operands->hash, (uint64_t)bytes << 20 ^ array->dtype->number << 7 ^ array->dimensions);
    for (int i = bytes != 0; i < array->dimensions; i++) operands->hash = mix(operands->hash, array->shape[i]);
}

/* Looks inside index tuples and lists of arrays, but not through long lists of numbers. */
static inline void add_operand(Operands *operands, PyObject *object) {
    if (is_array(object)) {
        add_array(operands, object);
    } else if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
        PyObject **items = PySequence_Fast_ITEMS(object);
        Py_ssize_t count = PySequence_Fast_GET_SIZE(object);
        if (count > 8 && !is_array(items[0])) return;
        for (Py_ssize_t i = 0; i < count; i++)
            if (is_array(items[i])) add_array(operands, items[i]);
    }
}

static void gather(Operands *operands, const Operation *operation, const Arguments *arguments, PyObject *result) {
    if (arguments->self && is_array(arguments->self)) add_array(operands, arguments->self);
    for (Py_ssize_t i = 0; i < Py_MIN(arguments->count, operation->inputs); i++)
        add_operand(operands, arguments->args[i]);
    for (Py_ssize_t i = 0; arguments->names && i < PyTuple_GET_SIZE(arguments->names); i++) {
        PyObject *value = arguments->args[arguments->count + i];
        if (value != result && is_array(value)) add_array(operands, value);
    }
}

static int64_t bytes_moved(const Operation *operation, const Operands *operands, PyObject *result) {
    Operands results;
    results.count = results.bytes = results.hash = 0;
    add_operand(&results, result);
    if (operands->count && results.count) {
        Array *first = (Array *)operands->arrays[0];
        PyObject *base = ((Array *)results.arrays[0])->base;
        bool is_view = base && (base == (PyObject *)first || base == first->base);
        bool may_write = operation->rule == ALL_ARRAYS && operation->inputs != PY_SSIZE_T_MAX;
        if (!may_write && (is_view || (result == (PyObject *)first && operation->rule == RESULT_ONLY))) return 0;
    }
    switch (operation->rule) {
    case ALL_ARRAYS: return operands->bytes + results.bytes;
    case ASSIGNMENT:
    case ALL_BUT_FIRST: return operands->bytes - operands->first_bytes + results.bytes;
    case RESULT_ONLY: return results.bytes;
    case FIRST_ONLY: return operands->first_bytes;
    default: return 0;
    }
}

/* `array[index] = scalar` has no operand of the size that it writes. With slices, a view has. */
static int64_t bytes_filled(const Arguments *arguments) {
    PyObject *index = arguments->args[0], **items = &index;
    Py_ssize_t count = 1, slices = 0;
    if (PyTuple_CheckExact(index)) items = PySequence_Fast_ITEMS(index), count = PyTuple_GET_SIZE(index);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (PySlice_Check(items[i]) || items[i] == Py_Ellipsis)
            slices++;
        else if (!PyLong_CheckExact(items[i]) && items[i] != Py_None)
            return 0;
    }
    Array *whole = (Array *)arguments->self;
    if (!slices && count == whole->dimensions) return wide_itemsize ? whole->dtype->wide.itemsize : whole->dtype->itemsize;
    PyObject *view = Py_IS_TYPE(arguments->self, array_type) ? PyObject_GetItem(arguments->self, index) : NULL;
    int64_t bytes = view && is_array(view) ? size_of((Array *)view) : 0;
    PyErr_Clear();
    Py_XDECREF(view);
    return bytes;
}

static void add_to_row(Py_ssize_t index, int64_t start, int64_t nanoseconds, int64_t bytes) {
    static _Thread_local int64_t thread;
    if (index < 0 || index >= row_memory.len / (Py_ssize_t)sizeof(Row)) return;
    Row *row = (Row *)row_memory.buf + index;
    row->calls++;
    row->bytes += bytes;
    row->host_nanoseconds += nanoseconds;
    Span *spans = span_memory.buf;
    /* A call with no start, such as a compilation, has no place on the timeline. */
    if (start && spans->row + 1 < span_memory.len / (Py_ssize_t)sizeof(Span)) {
        if (!thread) thread = PyThread_get_thread_native_id();
        spans[spans->row + 1] = (Span){index, start, nanoseconds, thread};
        if (++spans->row + 1 == span_memory.len / (Py_ssize_t)sizeof(Span))
            nanoseconds_per_tick = tick_length(opened);
    }
}

static size_t probe(uint64_t key) {
    size_t index = key % CACHE;
    while (cache[index].key && cache[index].key != key) index = (index + 1) % CACHE;
    return index;
}

static uint64_t mix_position(uint64_t hash, PyFrameObject *frame) {
    if (!frame) return hash;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    Py_DECREF(code);
    return mix(mix(hash, (uintptr_t)code), PyFrame_GetLasti(frame));
}

static int remember(uint64_t key, Py_ssize_t row, PyFrameObject *user) {
    if (PyList_GET_SIZE(cached_code) >= CACHE / 2) {
        memset(cache, 0, sizeof cache);
        if (PyList_SetSlice(cached_code, 0, PY_SSIZE_T_MAX, NULL) < 0) return -1;
    }
    PyObject *code = user ? (PyObject *)PyFrame_GetCode(user) : Py_NewRef(Py_None);
    int status = PyList_Append(cached_code, code);
    Py_DECREF(code);
    size_t index = probe(key);
    cache[index].key = key;
    cache[index].row = row;
    return status;
}

/* The row of this call; -1 if it has none; -2 with an exception. */
static Py_ssize_t row_of(const Operation *operation, PyObject *self, const Operands *operands) {
    PyFrameObject *caller = PyEval_GetFrame(), *user;
    int origin = find_user_frame(caller, &user);
    if (origin < 0) return -2;
    if (origin == IMPORT) return -1;

    uint64_t hash = mix_position((uintptr_t)operation, user);
    if (caller != user) hash = mix_position(hash, caller);
    bool is_ufunc = self && !is_array(self) && Py_TYPE(self)->tp_vectorcall_offset;
    if (is_ufunc) hash = mix(hash, (uintptr_t)self);
    uint64_t any_shapes = hash | 1, these_shapes = mix(hash, operands->hash + 1) | 1;

    size_t index = probe(these_shapes);
    if (!cache[index].key) index = probe(any_shapes);
    Py_ssize_t row = cache[index].row;
    if (!cache[index].key && find_row) {
        PyObject *answer = PyObject_CallFunction(
            find_row, "OONOO", operation->label, is_ufunc ? self : Py_None,
            pack_tuple(NULL, operands->arrays, operands->count),
            caller ? (PyObject *)caller : Py_None, user ? (PyObject *)user : Py_None);
        int various;
        if (!answer || !PyArg_ParseTuple(answer, "np", &row, &various) ||
            (find_row && remember(various ? any_shapes : these_shapes, row, user) < 0))
            row = -2;
        Py_XDECREF(answer);
    }
    Py_XDECREF((PyObject *)user);
    return row;
}

/* While FLOPs are counted, as capture/operations/counted_pass.py explains. */
static uint64_t (*engine_request)(uint64_t request, uint64_t argument);
enum { SET_LABEL = 4, MANY_ROWS = -1 };

static void point_label(Py_ssize_t label, Py_ssize_t index) {
    if (label < 0 || index < 0 || label >= row_memory.len / (Py_ssize_t)sizeof(Row)) return;
    int64_t *stands_for = &((Row *)row_memory.buf)[label].stands_for;
    *stands_for = !*stands_for || *stands_for == index + 1 ? index + 1 : MANY_ROWS;
}

static Py_ssize_t label_for(const Operation *operation, const Arguments *arguments) {
    ONE_THREAD_AT_A_TIME;
    Operands operands = {0};
    gather(&operands, operation, arguments, NULL);
    thread_state = QUIET;
    Py_ssize_t row = row_of(operation, arguments->self, &operands);
    thread_state = FREE;
    return row;
}

static PyObject *tally(const Operation *operation, const Arguments *arguments, runner run, void *context) {
    Py_ssize_t label = engine_request ? label_for(operation, arguments) : -1;
    if (label == -2 && survive_error() < 0) return NULL;
    if (label >= 0) engine_request(SET_LABEL, label + 1);
    thread_state = IN_OPERATION;
    double tick = nanoseconds_per_tick;
    int64_t start = tick ? ticks() : now();
    PyObject *result = run(context);
    int64_t nanoseconds = tick ? (int64_t)((ticks() - start) * tick) : now() - start;
    if (label >= 0) engine_request(SET_LABEL, 0);
    thread_state = QUIET;
    ONE_THREAD_AT_A_TIME;
    if (result && find_row) {
        Operands operands;
        operands.count = operands.bytes = operands.first_bytes = operands.hash = 0;
        gather(&operands, operation, arguments, result);
        int64_t bytes = bytes_moved(operation, &operands, result);
        if (operation->rule == ASSIGNMENT && operands.count == 1) bytes = bytes_filled(arguments);
        if (!operands.count && is_array(result)) add_array(&operands, result);
        Py_ssize_t row = row_of(operation, arguments->self, &operands);
        if (row == -2 && survive_error() < 0) Py_CLEAR(result);
        add_to_row(row, start, nanoseconds, bytes);
        point_label(label, row);
    }
    thread_state = FREE;
    return result;
}

static bool has_foreign_array(const Arguments *arguments) {
    PyObject *types = foreign_types;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++)
        for (Py_ssize_t j = 0; j < arguments->count; j++)
            if (!Py_IS_TYPE(arguments->args[j], array_type) &&
                PyObject_TypeCheck(arguments->args[j], (PyTypeObject *)PyTuple_GET_ITEM(types, i)))
                return true;
    return false;
}

PyObject *observe(const Operation *operation, const Arguments *arguments, runner run, void *context) {
    PyObject *handler = numpy_handler;
    if (thread_state != FREE || !listening || !handler) return run(context);
    if (find_row && !has_foreign_array(arguments)) return tally(operation, arguments, run, context);

    PyObject *args = pack_tuple(arguments->self, arguments->args, arguments->count);
    if (!args) return NULL;
    PyObject *kwargs = arguments->keywords ? Py_NewRef(arguments->keywords)
                                           : pack_keywords(arguments->args + arguments->count, arguments->names);
    PyObject *result = kwargs ? intercept(handler, false, operation->label, args, kwargs, run, context) : NULL;
    Py_DECREF(args);
    Py_XDECREF(kwargs);
    return result;
}

PyObject *route_numpy(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handler, *types;
    if (!PyArg_ParseTuple(args, "OO!", &handler, &PyTuple_Type, &types)) return NULL;
    SET_HANDLER(foreign_types, Py_NewRef(types));
    SET_HANDLER(numpy_handler, handler == Py_None ? NULL : Py_NewRef(handler));
    Py_RETURN_NONE;
}

PyObject *set_tally(PyObject *Py_UNUSED(module), PyObject *args) {
    ONE_THREAD_AT_A_TIME;
    SET_HANDLER(find_row, NULL);
    PyBuffer_Release(&row_memory);
    PyBuffer_Release(&span_memory);
    row_memory.len = span_memory.len = 0;
    opened = instant();
    nanoseconds_per_tick = 0;
    memset(cache, 0, sizeof cache);
    Py_XSETREF(cached_code, PyList_New(0));
    PyObject *finder = NULL;
    unsigned long request = 0;
    if (!cached_code || !PyArg_ParseTuple(args, "|Ow*w*k", &finder, &row_memory, &span_memory, &request)) return NULL;
    if (finder) engine_request = (uint64_t (*)(uint64_t, uint64_t))request;
    if (finder && span_memory.len < (Py_ssize_t)sizeof(Span)) {
        row_memory.len = 0;
        return PyErr_Format(PyExc_ValueError, "the tally needs room for rows and spans");
    }
    find_row = Py_XNewRef(finder);
    Py_RETURN_NONE;
}

PyObject *add_call(PyObject *Py_UNUSED(module), PyObject *args) {
    ONE_THREAD_AT_A_TIME;
    Py_ssize_t row;
    long long start, nanoseconds, bytes;
    if (!PyArg_ParseTuple(args, "nLLL", &row, &start, &nanoseconds, &bytes)) return NULL;
    add_to_row(row, start, nanoseconds, bytes);
    Py_RETURN_NONE;
}
