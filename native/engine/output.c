#include "output.h"

Output out;

Exit *add_exit(enum ExitKind kind, u64 value) {
    Exit *exit = (Exit *)cache.cold;
    cache.cold += sizeof *exit;
    exit->kind = kind, exit->value = value;
    u8 *resume = out.at;
    out.at = exit->stub;
    emit_stub(cache_offset(exit));
    out.at = resume;
    return exit;
}

void emit_exit(enum ExitKind kind) { emit_branch(ALWAYS, add_exit(kind, out.pc)); }

void emit_refusal(enum Gap why) {
    Exit *exit = add_exit(EXIT_REFUSAL, out.pc);
    exit->gap = why;
    emit_branch(ALWAYS, exit);
}

void add_recovery_point(void) {
    Fragment *fragment = out.fragment;
    RecoveryPoint now = {cache_offset(out.at) - fragment->start, out.pc - key_pc(fragment->key),
                         out.state | out.rounds << ROUNDS_SHIFT};
    if (cache.point_count > fragment[-1].points_end) {
        RecoveryPoint *last = &cache.points[cache.point_count - 1];
        int advance = last->state & IN_COPY ? now.offset - last->offset : 0;
        if (last->state == now.state && last->pc + advance == now.pc) return;
        if (last->offset == now.offset) cache.point_count--;
    }
    cache.points[cache.point_count++] = now;
}
