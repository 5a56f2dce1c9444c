/* Decodes the words on standard input, for comparison with another decoder. */
#include <stdio.h>

#include "aarch64/classify.h"

int vector_bytes(void) { return 32; }

int main(void) {
    u32 word;
    while (fread(&word, sizeof word, 1, stdin)) {
        Instruction i;
        decode((u8 *)&word, &i);
        Operand operand = memory_operand(&i);
        bool relative = i.form == FORM_ADDRESS || i.form == FORM_LITERAL;
        u64 from = i.form == FORM_ADDRESS && word >> 31 ? (u64)&word & -4096ul : (u64)&word;
        i64 answer[] = {i.flow,        i.form,       i.registers,       (relative ? address_in(&i) : target_of(&i)) - from,
                        i.counted,     group_of(&i), varying_lanes(&i), i.counted && may_have_flops(&i),
                        operand.base,  operand.index, operand.shift};
        fwrite(answer, sizeof answer, 1, stdout);
    }
}
