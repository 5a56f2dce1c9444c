/* The callbacks of CUPTI, NVIDIA's tracing library; libraries/cuda_trace.py does the rest.
 *
 * CUDA calls them without the GIL, and often with a library's lock held. Taking the GIL there could
 * deadlock with a thread that has it and wants that lock, so they only take notes. */
#include "hooks.h"

#include "clock.h"

/* As CUpti_CallbackData in cupti_callbacks.h. */
typedef struct {
    int is_exit;
    const char *function;
    const void *parameters, *result, *symbol, *context;
    uint32_t context_id;
    uint64_t *scratch; /* the same at entry and exit */
    uint32_t correlation;
} DriverCall;

/* A ticket stands for one operation, or for one call from Python that no hook saw. */
enum { NO_LINE, IGNORED, FIRST_TICKET };
typedef struct {
    uint64_t number;
    int64_t launches, waited; /* the second in nanoseconds */
} Ticket;

static _Thread_local Ticket hooked;
static Ticket unhooked; /* of the main thread, until `report_unhooked` has run */
static uint64_t next_ticket = FIRST_TICKET;
static unsigned long main_thread;
static PyObject *on_unhooked;

/* CUPTI's records name the driver call that they come from by its correlation number. */
enum { LAUNCHES = 1 << 18 };
static struct {
    uint32_t correlation;
    uint64_t ticket;
    int64_t nanoseconds;
} launches[LAUNCHES];

static Ticket new_ticket(void) {
    return (Ticket){.number = __atomic_fetch_add(&next_ticket, 1, __ATOMIC_RELAXED)};
}

/* Python runs this as soon as the call that reached CUDA has returned, so still on its line. */
static int report_unhooked(void *Py_UNUSED(argument)) {
    Ticket ticket = unhooked;
    unhooked.number = 0;
    if (!on_unhooked) return 0;
    enum state before = thread_state;
    thread_state = QUIET;
    PyObject *result = PyObject_CallFunction(on_unhooked, "KL", ticket.number, ticket.waited);
    int status = result ? 0 : survive_error();
    Py_XDECREF(result);
    thread_state = before;
    return status;
}

static Ticket *current_ticket(void) {
    if (thread_state == IN_OPERATION && hooked.number) return &hooked;
    if (thread_state != FREE || PyThread_get_thread_ident() != main_thread) return NULL;
    if (!unhooked.number && Py_AddPendingCall(report_unhooked, NULL) == 0) unhooked = new_ticket();
    return unhooked.number ? &unhooked : NULL;
}

/* Hears of launches, copies, fills and synchronisations. */
static void on_driver_call(void *Py_UNUSED(user), int Py_UNUSED(domain), uint32_t Py_UNUSED(id), const DriverCall *call) {
    Ticket *ticket = current_ticket();
    bool synchronises = strstr(call->function, "Synchronize");
    __auto_type launch = &launches[call->correlation % LAUNCHES];
    if (!call->is_exit) {
        *call->scratch = now();
        launch->correlation = call->correlation;
        /* flopline's own work is ignored, and so is that of an operation timed in another way. */
        launch->ticket = ticket ? ticket->number : thread_state == FREE ? NO_LINE : IGNORED;
        launch->nanoseconds = 0;
        return;
    }
    int64_t nanoseconds = now() - (int64_t)*call->scratch;
    if (!synchronises && !strstr(call->function, "DtoH"))
        launch->nanoseconds = nanoseconds;
    else if (ticket)
        ticket->waited += nanoseconds;
    if (ticket) ticket->launches += !synchronises;
}

/* Buffers of records, kept from when CUPTI has filled them until Python takes them. */
enum { BUFFER_BYTES = 1 << 18 };
typedef struct Buffer {
    struct Buffer *next;
    size_t used;
    char records[BUFFER_BYTES];
} Buffer;

static Buffer *filled;

static void give_buffer(char **records, size_t *size, size_t *most_records) {
    Buffer *buffer = malloc(sizeof *buffer);
    *records = buffer ? buffer->records : NULL;
    *size = buffer ? BUFFER_BYTES : 0;
    *most_records = 0; /* as many as fit */
}

static void keep_buffer(void *Py_UNUSED(context), uint32_t Py_UNUSED(stream), char *records, size_t Py_UNUSED(size), size_t used) {
    Buffer *buffer = (Buffer *)(records - offsetof(Buffer, records));
    buffer->used = used;
    buffer->next = __atomic_load_n(&filled, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&filled, &buffer->next, buffer, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {}
}

PyObject *take_cupti_buffers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *list = PyList_New(0);
    for (Buffer *buffer = __atomic_exchange_n(&filled, NULL, __ATOMIC_ACQUIRE), *next; buffer; buffer = next) {
        PyObject *bytes = list ? PyBytes_FromStringAndSize(buffer->records, buffer->used) : NULL;
        if (!bytes || PyList_Append(list, bytes) < 0) Py_CLEAR(list);
        Py_XDECREF(bytes);
        next = buffer->next;
        free(buffer);
    }
    return list;
}

PyObject *cupti_callbacks(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *callback;
    if (!PyArg_ParseTuple(args, "Ok", &callback, &main_thread)) return NULL;
    Py_XSETREF(on_unhooked, callback == Py_None ? NULL : Py_NewRef(callback));
    return Py_BuildValue("kkk", (uintptr_t)on_driver_call, (uintptr_t)give_buffer, (uintptr_t)keep_buffer);
}

PyObject *open_ticket(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    hooked = new_ticket();
    return PyLong_FromUnsignedLongLong(hooked.number);
}

PyObject *close_ticket(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    hooked.number = 0;
    return Py_BuildValue("LL", hooked.launches, hooked.waited);
}

PyObject *find_launch(PyObject *Py_UNUSED(module), PyObject *number) {
    uint32_t correlation = PyLong_AsUnsignedLongMask(number);
    if (PyErr_Occurred()) return NULL;
    __auto_type launch = &launches[correlation % LAUNCHES];
    if (launch->correlation != correlation) return Py_BuildValue("ii", NO_LINE, 0);
    int64_t nanoseconds = launch->nanoseconds;
    launch->nanoseconds = 0; /* one launch of a graph has many records */
    return Py_BuildValue("KL", launch->ticket, nanoseconds);
}
