/* Hooks on array libraries that leave no Python frame, so that tracebacks and warnings point where
 * they always did. All but cupti.c's callbacks run under the GIL, if there is one. See numpy_hooks.pyi. */
#pragma once

#include "any_python.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Only a thread's outermost operation is reported, and none of flopline's own. */
enum state { FREE, IN_OPERATION, QUIET };
extern _Thread_local enum state thread_state;
extern bool listening;

#ifdef Py_GIL_DISABLED
/* Until the end of its scope. Like the GIL, a critical section is let go while its thread blocks. */
extern PyObject *guard;
#define ONE_THREAD_AT_A_TIME                                                                       \
    PyCriticalSection section __attribute__((cleanup(PyCriticalSection_End)));                     \
    PyCriticalSection_Begin(&section, guard)
/* Another thread may be about to call the old handler, so that is never freed. */
#define SET_HANDLER(place, value) ((place) = (value))
#else
#define ONE_THREAD_AT_A_TIME
#define SET_HANDLER Py_XSETREF
#endif

static inline uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 29;
}

/* intercept.c */
typedef PyObject *(*runner)(void *context);
PyObject *intercept(PyObject *handler, bool always, PyObject *function, PyObject *args,
                    PyObject *kwargs, runner run, void *context);
int survive_error(void);
PyObject *pack_tuple(PyObject *first, PyObject *const *items, Py_ssize_t count);
PyObject *pack_keywords(PyObject *const *values, PyObject *names);
extern PyObject *error_handler;
extern PyTypeObject HookType;

/* slots.c */
PyObject *hook_slot(PyObject *module, PyObject *args);
PyObject *unhook_slots(PyObject *module, PyObject *unused);

/* sites.c */
enum origin { LIBRARY, USER, IMPORT };
int find_user_frame(PyFrameObject *from, PyFrameObject **found);
void set_classifier(PyObject *classifier);
PyObject *note_with_line(PyObject *module, PyObject *args);

/* cupti.c */
PyObject *cupti_callbacks(PyObject *module, PyObject *args);
PyObject *take_cupti_buffers(PyObject *module, PyObject *unused);
PyObject *open_ticket(PyObject *module, PyObject *unused);
PyObject *close_ticket(PyObject *module, PyObject *unused);
PyObject *find_launch(PyObject *module, PyObject *correlation);

/* numpy_patches.c and tally.c */
enum size_rule { ALL_ARRAYS, RESULT_ONLY, ALL_BUT_FIRST, NO_BYTES, FIRST_ONLY, ASSIGNMENT };
typedef struct {
    PyObject *label;   /* handed back to Python, which alone knows what it means */
    Py_ssize_t inputs; /* positional arguments past these are outputs */
    enum size_rule rule;
} Operation;

typedef struct {
    PyObject *self; /* the array or ufunc whose method this is, if any */
    PyObject *const *args;
    Py_ssize_t count;
    PyObject *names;    /* of the keyword arguments that follow `args`... */
    PyObject *keywords; /* ...or else a dict of them */
} Arguments;

extern PyTypeObject *array_type;
extern bool wide_itemsize;
PyObject *observe(const Operation *operation, const Arguments *arguments, runner run, void *context);
PyObject *set_numpy(PyObject *module, PyObject *args);
PyObject *add_numpy(PyObject *module, PyObject *args);
PyObject *patch_numpy(PyObject *module, PyObject *wanted);
PyObject *route_numpy(PyObject *module, PyObject *args);
PyObject *set_tally(PyObject *module, PyObject *args);
PyObject *add_call(PyObject *module, PyObject *args);

#pragma GCC visibility pop
