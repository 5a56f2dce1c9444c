/* Walks a CPython thread's frames without the GIL, for the engine and the allocation tracker. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Byte offsets into CPython's structures. flopline/capture/cpython.py fills and explains them. */
typedef struct {
    int16_t version; /* major << 8 | minor */
    int16_t thread_frame, cframe_frame, thread_recursion, thread_native_id, thread_status;
    int16_t frame_previous, frame_code, frame_instruction, frame_owner, first_shim_owner;
    int16_t code_filename, code_qualname, code_first_line, code_line_table, code_instructions;
    int16_t ascii_data, compact_data, object_type, state_shift;
    int16_t frame_copy, code_copies; /* -1 with the GIL */
} Layout;

/* Gives the word at an address; 0 if it cannot. Another thread's frames can vanish at any time. */
typedef uint64_t WordReader(uint64_t address);

#define FRAME_WALKER static inline __attribute__((always_inline))

FRAME_WALKER uint64_t read_own_word(uint64_t address) { return *(volatile uint64_t *)address; }

/* The innermost frame, from the `thread_frame` field of a thread's state. */
FRAME_WALKER uint64_t running_frame(const Layout *layout, uint64_t field, WordReader *read) {
    uint64_t frame = read(field);
    return layout->cframe_frame < 0 || !frame ? frame : read(frame + layout->cframe_frame);
}

FRAME_WALKER uint64_t calling_frame(const Layout *layout, uint64_t frame, WordReader *read) {
    return read(frame + layout->frame_previous);
}

/* The interpreter pushes such a frame for itself when C calls it. It has no line. */
FRAME_WALKER bool is_entry_frame(const Layout *layout, uint64_t frame, WordReader *read) {
    uint64_t at = frame + layout->frame_owner;
    /* Loading a whole word would wait for the smaller stores that have just filled it. */
    int8_t owner = read == read_own_word ? *(volatile int8_t *)at : (int8_t)(read(at & ~7ul) >> 8 * (at & 7));
    return owner >= layout->first_shim_owner;
}

FRAME_WALKER uint64_t code_of_frame(const Layout *layout, uint64_t frame, WordReader *read) {
    return read(frame + layout->frame_code) & ~(uint64_t)7; /* the low bits may be a tag */
}

/* Where the bytecode starts that a frame runs. Without the GIL, that is its thread's own copy. */
FRAME_WALKER uint64_t bytecode_of(const Layout *layout, uint64_t frame, uint64_t code, WordReader *read) {
    uint32_t copy = layout->frame_copy < 0 ? 0 : read(frame + layout->frame_copy);
    return copy ? read(read(code + layout->code_copies) + 8 + 8ul * copy) : code + layout->code_instructions;
}
