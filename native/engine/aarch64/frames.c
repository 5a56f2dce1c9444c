/* The kernel's signal frames: a siginfo, a Context with a list of extensions, and a frame record. */
#include "cache.h"
#include "offsets.h"
#include "switch.h"

enum { NEON_MAGIC = 0x46508001, SVE_MAGIC = 0x53564501, EXTRA_MAGIC = 0x45585401 };
enum { ARITHMETIC_FLAGS = 0xf0000000, BRANCH_TYPE = 3 << 10, STREAMING = 1 };

/* One with no magic ends a list. */
typedef struct {
    u32 magic, size, padding[2];
} Extension;

typedef struct {
    u32 magic, size, status, control;
    u8 registers[32 * 16];
} Neon;

/* The registers follow, unless they hold no more than NEON's. */
typedef struct {
    u32 magic, size;
    u16 vector_bytes, flags, reserved[2];
} Sve;

/* Where the list goes on, when it outgrows the Context. */
typedef struct {
    u32 magic, size;
    u64 start;
    u32 room, reserved[3];
} Extra;

static void *find_in(const void *list, u32 magic) {
    for (const Extension *each = list; each->magic; each = (const void *)((const u8 *)each + each->size))
        if (each->magic == magic) return (void *)each;
    return NULL;
}

static const Sve *find_sve(const Context *context) {
    const Extra *extra = find_in(context->extensions, EXTRA_MAGIC);
    return find_in(context->extensions, SVE_MAGIC) ?: extra ? find_in((void *)extra->start, SVE_MAGIC) : NULL;
}

static void note_predicates(Thread *thread, const Sve *sve) {
    if (!sve) return;
    u32 size = GOVERNING_PREDICATES * sve->vector_bytes / 8;
    if (sve->size == sizeof *sve) memset(thread->machine.predicates, 0, size);
    else memcpy(thread->machine.predicates, (const u8 *)(sve + 1) + 32 * sve->vector_bytes, size);
}

static bool is_translated(u64 pc) {
    return in_fragments(pc) || pc == (u64)syscall_gate || pc == (u64)syscall_gate_return;
}

void load_context(Thread *thread, const Context *context) {
    u64 x18 = is_translated(context->pc) ? thread->registers[X18] : context->registers[X18];
    memcpy(thread->registers, context->registers, sizeof thread->registers);
    thread->spills.x18 = context->registers[X18], thread->registers[X18] = x18;
    thread->flags = context->flags;
    const Sve *sve = find_sve(context);
    note_predicates(thread, sve);
    if (sve && sve->flags & STREAMING) header->gap_address = context->pc, give_up(GAP_MATRIX_UNIT);
}

/* The type of the last branch is dropped, since that may have been one of the engine's. */
void store_context(Thread *thread, Context *context) {
    memcpy(context->registers, thread->registers, sizeof thread->registers);
    context->flags = (context->flags & ~(u64)(ARITHMETIC_FLAGS | BRANCH_TYPE)) | (thread->flags & ARITHMETIC_FLAGS);
    note_predicates(thread, find_sve(context));
}

void translate_context(Thread *thread, Context *context) {
    thread->registers[X18] = context->registers[X18];
    context->registers[X18] = (u64)thread;
}

u64 stack_pointer_in(const Context *context) { return context->registers[SP]; }

u64 frame_start(const Context *context) { return (u64)context - INFO_SIZE; }

void rebase_frame(Context *context, u64 distance) {
    Extra *extra = find_in(context->extensions, EXTRA_MAGIC);
    if (extra) extra->start += distance;
}

Context *returning_frame(const Thread *thread) { return (Context *)(thread->registers[SP] + INFO_SIZE); }

u64 frame_record_of(const Context *context) {
    const Extra *extra = find_in(context->extensions, EXTRA_MAGIC);
    u64 end = (u64)(context + 1);
    return extra && extra->start + extra->room > end ? extra->start + extra->room : end;
}

void set_handler_arguments(Thread *thread, int signal, void *info, Context *context, u64 restorer) {
    u64 *registers = thread->registers;
    registers[X0] = signal, registers[X1] = (u64)info, registers[X2] = (u64)context;
    registers[X29] = frame_record_of(context), registers[X30] = restorer, registers[SP] = frame_start(context);
}

void redirect_context(Context *context, void (*function)(void *), void *argument) {
    context->pc = (u64)function, context->registers[X0] = (u64)argument;
}

/* A program cannot single-step itself. */
void pause_stepping(Context *context) { (void)context; }

void resume_stepping(Thread *thread) { (void)thread; }

u32 *float_status_in(Context *context) { return &((Neon *)find_in(context->extensions, NEON_MAGIC))->status; }

/* Data-independent timing and speculative store bypass, which a frame sets too. */
static u64 other_flags(void) {
    static u64 features[2];
    u64 timing = 0, bypass = 0;
    if (!features[0])
        __asm__ volatile("mrs %0, id_aa64pfr0_el1; mrs %1, id_aa64pfr1_el1" : "=r"(features[0]), "=r"(features[1]));
    if (features[0] >> 48 & 15) __asm__ volatile("mrs %0, s3_3_c4_c2_5" : "=r"(timing));
    if ((features[1] >> 4 & 15) >= 2) __asm__ volatile("mrs %0, s3_3_c4_c2_6" : "=r"(bypass));
    return timing | bypass;
}

/* The SVE registers always go in the extra part, which is then the same for every length. */
static void write_extensions(u8 *at) {
    u64 control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    Neon *neon = (Neon *)at;
    neon->magic = NEON_MAGIC, neon->size = sizeof *neon, neon->status = read_float_status(), neon->control = control;
    save_neon(neon->registers);
    Extension *end = (Extension *)(neon + 1);
    if (vector_bytes()) {
        Extra *extra = (Extra *)end;
        Sve *sve = (Sve *)((Extension *)(extra + 1) + 1);
        u32 size = ROUND_UP(sizeof *sve + sve_state_size(vector_bytes()), 16);
        *extra = (Extra){EXTRA_MAGIC, sizeof *extra, (u64)sve, size + sizeof *end, {0}};
        *(Extension *)(extra + 1) = (Extension){0};
        *sve = (Sve){SVE_MAGIC, size, vector_bytes(), 0, {0}};
        save_sve(sve + 1);
        end = (Extension *)((u8 *)sve + size);
    }
    *end = (Extension){0};
}

_Noreturn void leave_through_frame(Thread *thread) {
    struct {
        u8 info[INFO_SIZE];
        Context context;
        u8 extra[35 * LONGEST_VECTOR];
    } frame;
    Context *context = &frame.context;
    u64 mask = set_signal_mask(~0ul);
    context->mask = LOAD(thread->held) ? thread->mask : mask, thread->held = false;
    SYS(sigaltstack, NULL, &context->stack);
    memcpy(context->registers, thread->registers, sizeof thread->registers);
    context->pc = thread->next, context->flags = (thread->flags & ARITHMETIC_FLAGS) | other_flags();
    if (is_translated(context->pc)) translate_context(thread, context);
    write_extensions((u8 *)&frame + INFO_SIZE + offsetof(Context, extensions));
    resume_context(context);
}

void leave_if_native(Thread *thread) {
    if (!is_translated(thread->next)) leave_through_frame(thread);
}
