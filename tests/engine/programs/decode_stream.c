/* Decodes 32-byte records from standard input, for comparison with another decoder. */
#include <stdio.h>

#include "x86_64/classify.h"

int main(void) {
    u8 bytes[32];
    while (fread(bytes, sizeof bytes, 1, stdin)) {
        Instruction i;
        decode(bytes, &i);
        u8 answer[] = {i.length,  i.flow,           i.rip_relative,    i.flag_use,
                       i.counted, masked_lanes(&i), ignores_flags(&i), is_repeated_string(&i),
                       may_have_flops(&i), may_write(&i, RCX), may_write(&i, R11)};
        fwrite(answer, sizeof answer, 1, stdout);
    }
}
