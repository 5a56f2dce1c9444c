/* Decides what a thread does next, each time translated code stops in the engine. */
#include "bursts.h"
#include "control.h"
#include "denormals.h"
#include "fragments.h"
#include "generated.h"
#include "jax.h"
#include "launches.h"
#include "numba.h"
#include "torch.h"
#include "protection.h"
#include "python.h"
#include "recall.h"
#include "resume.h"
#include "syscalls.h"
#include "translate.h"
#include "workers.h"

static void look_up(Thread *thread) {
    u64 pc = take_branch_target(thread);
    lock();
    Fragment *target = can_translate(pc) ? fragment_for(make_key(pc, MODE_INDIRECT), false) : NULL;
    if (target) cache_add_to_lookup(target);
    unlock();
    thread->next = entry_or_escape(thread, target, pc);
}

/* A backward branch that is taken near counted code starts a region, if it may close a loop. */
static Fragment *link_target(Exit *exit) {
    u64 key = exit->value;
    Fragment *head = exit->backward && !exit->warm ? fragment_for(key, false) : NULL;
    Mapping *mapping = exit->backward && (exit->warm || (head && head->counts)) ? known_mapping(key) : NULL;
    if (mapping && may_start_loop(key, mapping)) {
        u32 region = region_at(key);
        if (region) key = make_key(key, entry_mode(region));
    }
    return fragment_for(key, exit->warm);
}

static void link(Thread *thread, Exit *exit) {
    lock();
    Fragment *target = LOAD(running) ? link_target(exit) : NULL;
    if (target) cache_link(exit, target);
    unlock();
    thread->next = entry_or_escape(thread, target, key_pc(exit->value));
}

/* The first call may go to the dynamic linker, so the second binds. If the table changes after
 * that, the call goes through its stub for good. */
static void bind(Thread *thread, Exit *exit) {
    u64 target = thread->registers[BRANCH_TARGET];
    lock();
    if (exit->kind == EXIT_BIND && exit->visits++) {
        u64 *expected = (u64 *)(cache.start + exit->expected);
        if (*expected == NOT_BOUND && target == key_pc(target)) {
            Mapping *callee = known_mapping(target);
            bool quiet = callee && callee->runtime && key_mode(exit[1].value) == MODE_QUIET;
            exit[1].value = make_key(target, quiet ? MODE_QUIET : MODE_DIRECT);
            STORE(*expected, target);
        } else if (*expected != target) {
            exit->kind = EXIT_LINK;
        }
    }
    unlock();
    thread->next = code_for(thread, exit->value);
}

static void retranslate(Thread *thread) {
    Position position = recover(thread, thread->next);
    lock();
    cache_drop(position.fragment);
    unlock();
    thread->next = code_for(thread, position.pc);
}

static void protect_hot_code(Thread *thread) {
    Fragment *fragment = cache_fragment_at(thread->next);
    u64 pc = key_pc(fragment->key);
    thread->until_protection = BYTES_BETWEEN_PROTECTIONS;
    lock();
    if (LOAD(running)) protect_if_settled(known_mapping(pc), pc, fragment->span);
    unlock();
}

static void return_to_caller(Thread *thread) {
    thread->next = code_for(thread, take_return_address(thread));
}

static void count_block(Thread *thread, u32 block, i64 amount) {
    count_in_slot(thread, context_to_recall(thread, has_arithmetic(block)), block, amount);
}

static void retag(Thread *thread, Region *region) {
    u64 context = region->outlined ? outline_for(thread) : context_of(thread);
    enter_region(thread, region, context);
    denormals_consider_probe(thread, region, context);
}

static void serve(Thread *thread, Exit *exit) {
    u64 *registers = thread->registers, detour;
    thread->next = (u64)cache.start + exit->site;
    switch ((enum ExitKind)exit->kind) {
    case EXIT_LINK: return link(thread, exit);
    case EXIT_BIND: return bind(thread, exit);
    case EXIT_STEP: return (void)(thread->next = step_through(thread, exit));
    case EXIT_STEP_INDIRECT: return (void)(thread->next = step_to(thread, take_branch_target(thread)));
    case EXIT_SYSCALL: return begin_syscall(thread, exit->value);
    case EXIT_COUNT: return count_block(thread, exit->value, 1);
    case EXIT_WEIGH: return count_block(thread, exit->value, thread->weight);
    case EXIT_REGION: return retag(thread, (Region *)exit->value);
    case EXIT_HAND_OVER: return publish(thread, (Pool *)exit->value);
    case EXIT_FLOAT_STATUS: return;
    case EXIT_MACHINE: return serve_machine_exit(thread);
    case EXIT_CODE_FREED: return lock(), python_code_freed(first_argument(thread)), unlock();
    case EXIT_LAUNCH: return count_launch(thread, exit->value);
    case EXIT_NUMBA:
        if ((detour = numba_detour())) thread->next = code_for(thread, detour);
        return;
    case EXIT_TORCH:
        if ((detour = visit_torch(thread, exit->value))) thread->next = code_for(thread, detour);
        return;
    case EXIT_JAX: return visit_jax(thread, exit->value);
    case EXIT_KERNEL: return record_kernel(thread);
    case EXIT_CHANGED: return retranslate(thread);
    case EXIT_HOT_CODE: return protect_hot_code(thread);
    case EXIT_REQUEST:
        if (!LOAD(running)) return (void)(thread->next = (u64)flopline_request);
        registers[RESULT] = serve_request(thread, first_argument(thread), registers[SECOND_ARGUMENT]);
        return return_to_caller(thread);
    case EXIT_REFUSAL:
        header->gap_address = thread->next = exit->value;
        return give_up(exit->gap);
    }
}

/* The probe of a burst outlasts the counting of its steps. */
static bool ends_probe(const Thread *thread, const Exit *exit) {
    if (exit->kind == EXIT_COUNT || exit->kind == EXIT_WEIGH) return thread->probe_region;
    return exit->kind > EXIT_STEP_INDIRECT;
}

/* Tells the launcher on which line this thread made the engine give up. */
static void note_stop(Thread *thread) {
    if (header->stop.tid != thread->tid) return;
    header->stop.tid = 0;
    header->stop.context = context_of(thread);
}

void dispatch(Thread *thread) {
    if (++thread->visits % 1024 == 0) lock(), cache_sort_chains(), unlock();
    if (thread->exit == EXIT_LOOKUP_MISS) {
        look_up(thread);
    } else if (thread->exit == EXIT_SYSCALL_DONE) {
        thread->next = code_for(thread, end_syscall(thread));
    } else if (thread->exit == EXIT_BURST) {
        begin_burst(thread);
    } else if (thread->exit == EXIT_RETURN) {
        return_to_caller(thread);
    } else {
        Exit *exit = (Exit *)(cache.start + thread->exit);
        if (thread->probing && ends_probe(thread, exit)) denormals_end_probe(thread);
        serve(thread, exit);
    }
    if (!LOAD(running)) note_stop(thread);
    prepare_to_leave(thread);
}
