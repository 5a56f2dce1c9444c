/* How an instruction transfers control. A back end's Instruction has these fields, among its own:
 *
 *   bytes, length, flow
 *   displacement    of a branch's target, from the instruction's end
 *   counted         it is a floating-point or vector instruction, which Python is to decode
 *   probed          the translator adds code around this very instruction
 */
#pragma once

enum Flow {
    FLOW_NEXT,
    FLOW_JUMP,
    FLOW_BRANCH,       /* conditional */
    FLOW_SHORT_BRANCH, /* conditional too, but its translation hops to a jump */
    FLOW_CALL,
    FLOW_JUMP_INDIRECT,
    FLOW_CALL_INDIRECT,
    FLOW_RETURN,
    FLOW_SYSCALL,
    FLOW_TRANSACTION, /* it starts one */
    FLOW_TRAP,        /* it raises a signal, so data may follow it */
    FLOW_REFUSED,     /* it is known, and the engine cannot go on past it */
    FLOW_UNKNOWN,
    FLOW_NEW_BLOCK, /* it goes on to the next, but may change the weights of those that follow */
};

#define ends_block(i) ((i)->flow != FLOW_NEXT)
#define end_of(i) ((u64)(i)->bytes + (i)->length)
#define target_of(i) (end_of(i) + (i)->displacement)
