#include "python.h"

#include "scopes.h"

/* Weak, so that the engine also loads into programs that are not Python. */
#define FROM_PYTHON extern __attribute__((weak, visibility("default")))
FROM_PYTHON const unsigned long Py_Version;
FROM_PYTHON u8 PyCode_Type[], _PyEval_EvalFrameDefault[];
FROM_PYTHON u8 _Py_DecRefShared[]; /* only in free-threaded builds, whose layout differs */
FROM_PYTHON u64 PyGILState_GetThisThreadState(void);

/* These have stood still in every version. */
enum { OBJECT_TYPE = 8, OBJECT_SIZE = 16, TYPE_DEALLOC = 48, BYTES_DATA = 32, STRING_STATE = 32 };
enum { STRING_COMPACT = 1 << 5, STRING_ASCII = 1 << 6 };

#define FIELD(type, address, offset) (*(const volatile type *)((address) + (offset)))

const Layout *python;
u64 python_evaluator, python_code_destructor;

static Map codes_by_address, codes_by_content;
static u64 code_epoch = 1;

void python_detect(void) {
    if (!&Py_Version || !PyGILState_GetThisThreadState || _Py_DecRefShared) return;
    for (const Layout *each = settings.layouts; each->version; each++)
        if ((u64)each->version == Py_Version >> 16) python = each;
    if (!python) return;
    python_evaluator = (u64)_PyEval_EvalFrameDefault;
    python_code_destructor = FIELD(u64, PyCode_Type, TYPE_DEALLOC);
}

void python_code_freed(u64 code) {
    u64 *known = map_slot(&codes_by_address, code);
    if (known && *known) *known = 0, code_epoch++;
}

void python_forget_codes(void) {
    map_clear(&codes_by_address);
    code_epoch++;
}

typedef struct {
    const u8 *data;
    u64 size, width;
} String;

static String string_at(u64 object) {
    u32 state = FIELD(u32, object, STRING_STATE);
    if (!(state & STRING_COMPACT)) return (String){(const u8 *)"<unknown>", 9, 1};
    u64 width = state >> 2 & 7;
    u64 data = object + (state & STRING_ASCII ? python->ascii_data : python->compact_data);
    return (String){(const u8 *)data, FIELD(u64, object, OBJECT_SIZE) * width, width};
}

/* Equal code objects share one record, so that `eval` in a loop costs no memory. */
static Code *describe_code(u64 object) {
    String file = string_at(FIELD(u64, object, python->code_filename));
    String name = string_at(FIELD(u64, object, python->code_qualname));
    u64 table = FIELD(u64, object, python->code_line_table);
    String lines = {(const u8 *)table + BYTES_DATA, FIELD(u64, table, OBJECT_SIZE), 1};
    u32 first_line = FIELD(u32, object, python->code_first_line);

    u64 hash = hash_bytes(hash_bytes(first_line, file.data, file.size), name.data, name.size);
    u64 size = FIELD(u64, object, OBJECT_SIZE) * 2;
    u64 *known = map_slot(&codes_by_content, hash_bytes(hash + size, lines.data, lines.size));
    if (known && *known) return (Code *)*known;

    Code *code = known ? allocate(sizeof *code) : NULL;
    if (!code) return give_up(GAP_NO_MEMORY), NULL;
    CodeRecord entry = {record_text(file.data, file.size), record_text(name.data, name.size),
                        record_text(lines.data, lines.size), first_line, file.width, name.width};
    const char *path = file.width == 1 ? (const char *)file.data : "";
    code->number = record(CODES, &entry, sizeof entry);
    u64 recorded = entry.file.size + entry.name.size + entry.line_table.size;
    if (code->number == NOT_RECORDED || recorded < file.size + name.size + lines.size) return NULL;
    code->size = size;
    code->library =
        contains_any(path, settings.library_paths) && !contains_any(path, settings.included_paths);
    code->sets_up = code->library && contains_any(path, settings.set_up_paths);
    code->doubtful = file.width != 1 || *path == '<' || contains_any(path, settings.doubtful_paths);
    return (Code *)(*known = (u64)code);
}

static Node *find_node(Node *parent, u64 context, u64 object) {
    u64 *slot = map_slot(&codes_by_address, object);
    if (!slot) return give_up(GAP_NO_MEMORY), NULL;
    if (!*slot) *slot = (u64)describe_code(object);
    return *slot ? node_for(parent, context, (Code *)*slot) : NULL;
}

static Node *callee_node(Thread *thread, Node *parent, u64 context, u64 code) {
    struct Callee *callees = thread->private->callees;
    struct Callee *callee = &callees[(mix(code + context) >> 40) % LENGTH(thread->private->callees)];
    if (callee->code != code || callee->context != context || callee->epoch != code_epoch) {
        lock(), thread->locked = true;
        *callee = (struct Callee){code, context, code_epoch, find_node(parent, context, code)};
        thread->locked = false, unlock();
    }
    return callee->node;
}

static u64 context_at(const struct Level *level) {
    if (level->fixed_context) return level->fixed_context;
    return FIELD(u64, level->frame, python->frame_instruction) + level->bias;
}

static void push_level(Thread *thread, u64 frame) {
    u64 code = code_of_frame(python, frame, read_own_word);
    struct Level *level = &thread->private->levels[thread->depth];
    Node *parent = thread->depth ? level[-1].node : thread->scope;
    u64 context = thread->depth ? context_at(level - 1) : parent ? parent->base : CONTEXT_NONE;
    if (level->code != code || level->caller != context || level->epoch != code_epoch) {
        if (FIELD(u64, code, OBJECT_TYPE) != (u64)PyCode_Type) return;
        u64 epoch = code_epoch;
        Node *node = callee_node(thread, parent, context, code);
        if (!node) return;
        *level = (struct Level){.node = node, .code = code, .caller = context, .epoch = epoch};
        if (node == &left_out) level->node = parent, level->fixed_context = context;
        else if (is_marker(node)) level->fixed_context = node->base;
        else level->bias = node->base - code - python->code_instructions;
    }
    level->frame = frame;
    thread->depth++;
}

void python_find_frames(Thread *thread) {
    u64 state = PyGILState_GetThisThreadState();
    u64 root = state + python->thread_frame, top = state ? running_frame(python, root, read_own_word) : 0;

    /* No more frames were popped than there were events, so the walk can stop early. The margin
     * is for frames that were counted before the last walk but unlinked after it. */
    struct Level *levels = thread->private->levels;
    u64 unsure = thread->frame_events + 1;
    u64 kept = thread->depth > unsure && !label_has_changed(thread) ? thread->depth - unsure : 0;
    u64 anchor = kept ? levels[kept - 1].frame : 0;
    u64 *found = thread->private->scratch, count = 0, frame = top;
    bool backward = false;
    for (u64 steps = 0; frame && frame != anchor && steps < DEEPEST_STACK; steps++) {
        if (!is_entry_frame(python, frame, read_own_word)) found[count++] = frame;
        backward = thread->origin && FIELD(u64, frame, python->frame_instruction) == thread->backward_call;
        frame = backward ? 0 : calling_frame(python, frame, read_own_word);
    }
    thread->depth = frame == anchor && kept + count <= DEEPEST_STACK ? kept : 0;
    if (!thread->depth) find_scope(thread, backward);
    thread->frame_events = 0;
    while (count) push_level(thread, found[--count]);
    if (!thread->depth) return;

    struct Level *level = &levels[thread->depth - 1];
    thread->root = root, thread->frame = top, thread->bias = level->bias;
    thread->position = level->fixed_context ? &level->fixed_context
                                            : (u64 *)(level->frame + python->frame_instruction);
}
