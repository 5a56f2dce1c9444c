#include "python.h"

#include "scopes.h"

/* Weak, so that the engine also loads into programs that are not Python. */
#define FROM_PYTHON extern __attribute__((weak, visibility("default")))
FROM_PYTHON const unsigned long Py_Version;
FROM_PYTHON u8 PyCode_Type[], _PyEval_EvalFrameDefault[];
FROM_PYTHON u8 _Py_DecRefShared[]; /* only in free-threaded builds, whose layout differs */
FROM_PYTHON u64 PyGILState_GetThisThreadState(void);

/* These follow an object's type at the same distance in every build. */
#define OBJECT_TYPE (python->object_type)
#define OBJECT_SIZE (OBJECT_TYPE + 8)
#define BYTES_DATA (OBJECT_TYPE + 24)
#define STRING_STATE (OBJECT_TYPE + 24)
#define TYPE_DEALLOC (OBJECT_TYPE + 40)
enum { STRING_COMPACT = 1 << 5, STRING_ASCII = 1 << 6 };

#define FIELD(type, address, offset) (*(const volatile type *)((address) + (offset)))

const Layout *python;
u64 python_evaluator, python_code_destructor;

static Map codes_by_address, codes_by_content;
u64 python_code_epoch = 1;

void python_detect(void) {
    if (!&Py_Version || !PyGILState_GetThisThreadState) return;
    for (const Layout *each = settings.layouts; each->version; each++)
        if ((u64)each->version == Py_Version >> 16 && (each->frame_copy < 0) == !_Py_DecRefShared) python = each;
    if (!python) return;
    python_evaluator = (u64)_PyEval_EvalFrameDefault;
    python_code_destructor = FIELD(u64, PyCode_Type, TYPE_DEALLOC);
}

void python_code_freed(u64 code) {
    u64 *known = map_slot(&codes_by_address, code);
    if (known && *known) *known = 0, python_code_epoch++;
}

void python_forget_codes(void) {
    map_clear(&codes_by_address);
    python_code_epoch++;
}

typedef struct {
    const u8 *data;
    u64 size, width;
} String;

static String string_at(u64 object) {
    u32 state = FIELD(u32, object, STRING_STATE) >> python->state_shift;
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

/* NULL if it is no code object, as in a frame that is half built. */
static Code *code_at(Thread *thread, u64 object) {
    struct KnownCode *codes = thread->private->codes;
    struct KnownCode *known = &codes[(mix(object) >> 40) % LENGTH(thread->private->codes)];
    if (known->object == object && known->epoch == python_code_epoch) return known->code;
    if (FIELD(u64, object, OBJECT_TYPE) != (u64)PyCode_Type) return NULL;
    lock(), thread->locked = true;
    u64 *slot = map_slot(&codes_by_address, object);
    if (!slot) give_up(GAP_NO_MEMORY);
    else if (!*slot) *slot = (u64)describe_code(object);
    *known = (struct KnownCode){object, python_code_epoch, slot ? (Code *)*slot : NULL};
    thread->locked = false, unlock();
    return known->code;
}

static Node *callee_node(Thread *thread, Node *parent, u64 context, Code *code) {
    struct Callee *callees = thread->private->callees;
    u64 hash = mix((u64)code + context) >> 40;
    struct Callee *callee = &callees[hash % LENGTH(thread->private->callees)];
    if (callee->code != code || callee->context != context) {
        lock();
        *callee = (struct Callee){code, context, node_for(parent, context, code) ?: &left_out};
        unlock();
    }
    return callee->node;
}

static u64 context_at(const struct Level *level) {
    if (level->fixed_context) return level->fixed_context;
    return FIELD(u64, level->frame, python->frame_instruction) + level->bias;
}

static u64 root_context(const Thread *thread) { return thread->scope ? thread->scope->base : CONTEXT_NONE; }

/* Gives nodes to the outermost `count` levels. */
static void name_levels(Thread *thread, u64 count) {
    if (thread->named >= count) return;
    struct Level *levels = thread->private->levels;
    for (struct Level *level = levels + thread->named; level < levels + count; level++) {
        Node *parent = level > levels ? level[-1].node : thread->scope;
        u64 context = level > levels ? context_at(level - 1) : root_context(thread);
        if (level->caller == context) continue;
        Node *node = callee_node(thread, parent, context, level->code);
        level->node = node == &left_out ? parent : node;
        level->fixed_context = node == &left_out ? context : is_marker(node) ? node->base : 0;
        level->bias = node->base - level->bytecode;
        level->caller = context;
    }
    thread->named = count;
}

bool python_find_frames(Thread *thread) {
    const Layout layout = *python;
    u64 state = PyGILState_GetThisThreadState();
    u64 root = state + layout.thread_frame, top = state ? running_frame(&layout, root, read_own_word) : 0;

    /* No more frames were popped than there were events, so the walk can stop early. The margin
     * is for frames that were counted before the last walk but unlinked after it. */
    struct Level *levels = thread->private->levels;
    u64 unsure = thread->frame_events + 1;
    u64 depth = thread->depth > unsure && !label_has_changed(thread) ? thread->depth - unsure : 0;
    u64 anchor = depth ? levels[depth - 1].frame : 0;
    u64 *found = thread->private->scratch, count = 0, frame = top;
    bool backward = false;
    for (u64 steps = 0; frame && frame != anchor && steps < DEEPEST_STACK; steps++) {
        if (!is_entry_frame(&layout, frame, read_own_word)) found[count++] = frame;
        backward = thread->origin && FIELD(u64, frame, layout.frame_instruction) == thread->backward_call;
        frame = backward ? 0 : calling_frame(&layout, frame, read_own_word);
    }
    thread->walked = count;
    if (frame != anchor || depth + count > DEEPEST_STACK) depth = 0;
    if (!depth) find_scope(thread, backward);
    if (thread->named > depth) thread->named = depth;
    u64 needed = 0, epoch = python_code_epoch;
    while (count) {
        struct Level *level = &levels[depth];
        u64 object = code_of_frame(&layout, level->frame = found[--count], read_own_word);
        if (level->object != object || level->epoch != epoch) {
            Code *code = code_at(thread, object);
            if (!code) continue;
            level->object = object, level->code = code, level->epoch = epoch;
            level->caller = CONTEXT_INVALID, level->in_outline = !is_plain_library(code);
        }
        u64 bytecode = bytecode_of(&layout, level->frame, object, read_own_word);
        if (level->bytecode != bytecode) level->bytecode = bytecode, level->caller = CONTEXT_INVALID;
        depth++;
        if (level->in_outline) needed = depth;
    }
    thread->root = root, thread->top = top, thread->depth = depth, thread->frame_events = 0;
    name_levels(thread, needed);
    return depth;
}

/* See recall.h. A backward pass has no seed. Nor has a deep stack whose walk stopped early: hashing
 * all its frames would take longer. */
static void seed_recall(Thread *thread) {
    enum { FRAMES_HASHED_IN_AN_EXIT = 8, FRAMES_HASHED_IN_A_STEP = 4 };
    u64 deepest = FRAMES_HASHED_IN_AN_EXIT + FRAMES_HASHED_IN_A_STEP * thread->walked;
    bool pays = thread->depth <= deepest && thread->depth <= DEEPEST_RECALLED;
    u64 seed = pays && !thread->origin ? thread->scope_label + 1 : 0;
    if (LOAD(thread->seed) == seed) return;
    /* Another thread sets a shared label and then clears all seeds. With a full barrier, either it
     * undoes this store or its label is seen here. */
    __atomic_store_n(&thread->seed, seed, __ATOMIC_SEQ_CST);
    if (label_has_changed(thread)) spoil_context(thread);
}

u64 python_follow_frames(Thread *thread, bool whole) {
    if (whole) name_levels(thread, thread->depth);
    struct Level *level = thread->named ? &thread->private->levels[thread->named - 1] : NULL;
    u64 bias = level ? level->fixed_context ?: level->bias : 0;
    thread->frame = thread->named == thread->depth ? thread->top : CONTEXT_INVALID;
    bool moves = level && !level->fixed_context;
    thread->position = moves ? (u64 *)(level->frame + python->frame_instruction) : &no_context;
    Node *node = level ? level->node : NULL;
    thread->fixed_outline = (node ? node->user_context : root_context(thread)) - bias;
    bool shown = node && !is_plain_library(node->code);
    thread->outline = shown ? thread->position : &thread->fixed_outline;
    thread->bias = bias;
    seed_recall(thread);
    return bias;
}
