/* Prints what the compiler makes of the CPython structures that flopline reads. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>

#include "internal/pycore_dict.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_interp.h"
#include "internal/pycore_object.h"
#include "internal/pycore_runtime.h"
#if PY_MINOR_VERSION >= 14
#include "internal/pycore_interpframe.h"
#endif

#define VALUE(name, value) printf(#name " %ld\n", (long)(value))
#define FIELD(name, type, field) VALUE(name, offsetof(type, field))

int main(void) {
    VALUE(offsets_published, PY_MINOR_VERSION >= 13);
#if PY_MINOR_VERSION >= 13
    FIELD(runtime_interpreters, _PyRuntimeState, debug_offsets.runtime_state.interpreters_head);
    FIELD(interpreter_next, _PyRuntimeState, debug_offsets.interpreter_state.next);
    FIELD(interpreter_threads, _PyRuntimeState, debug_offsets.interpreter_state.threads_head);
    FIELD(thread_frame, PyThreadState, current_frame);
    VALUE(cframe_frame, -1);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#else
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(thread_frame, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(thread_recursion, PyThreadState, recursion_remaining);
    FIELD(thread_status, PyThreadState, _initialized);
    VALUE(first_shim_owner, 127);
#else
    FIELD(thread_status, PyThreadState, _status);
    FIELD(thread_recursion, PyThreadState, py_recursion_remaining);
#if PY_MINOR_VERSION >= 14
    VALUE(first_shim_owner, FRAME_OWNED_BY_INTERPRETER);
#else
    VALUE(first_shim_owner, FRAME_OWNED_BY_CSTACK);
#endif
#endif
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_native_id, PyThreadState, native_thread_id);
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    FIELD(code_filename, PyCodeObject, co_filename);
    FIELD(code_qualname, PyCodeObject, co_qualname);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(code_line_table, PyCodeObject, co_linetable);
    FIELD(code_instructions, PyCodeObject, co_code_adaptive);
    VALUE(ascii_data, sizeof(PyASCIIObject));
    VALUE(compact_data, sizeof(PyCompactUnicodeObject));
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_size, PyASCIIObject, length);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(string_state, PyASCIIObject, state);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(frame_globals, _PyInterpreterFrame, f_globals);
    FIELD(frame_locals, _PyInterpreterFrame, localsplus);
    FIELD(code_local_names, PyCodeObject, co_localsplusnames);
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(values_items, PyDictValues, values);
    VALUE(values_apart, PY_MINOR_VERSION == 11);
    FIELD(type_size, PyTypeObject, tp_basicsize);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_base, PyTypeObject, tp_base);
    FIELD(type_keys, PyHeapTypeObject, ht_cached_keys);
    PyASCIIObject text = {.state = {.kind = 1}};
    VALUE(state_shift, __builtin_ctz(*(unsigned *)&text.state) - 2);
#ifdef Py_GIL_DISABLED
    FIELD(frame_copy, _PyInterpreterFrame, tlbc_index);
    FIELD(code_copies, PyCodeObject, co_tlbc);
#else
    VALUE(frame_copy, -1);
    VALUE(code_copies, -1);
#endif
#if PY_MINOR_VERSION >= 13
    VALUE(managed_dict, MANAGED_DICT_OFFSET);
#else
    VALUE(managed_dict, -24);
#endif
    return 0;
}
