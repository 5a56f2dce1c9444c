/* Runs each kernel whose set is named in the arguments, and prints what it computed. */
#include <stdio.h>
#include <string.h>

#include "kernels.h"

static _Alignas(64) double a[2 * BLOCK], b[2 * BLOCK], c[2 * BLOCK];

static int wanted(const char *name, int count, char **names) {
    while (*name && --count)
        if (!strcmp(name, names[count]))
            return 1;
    return !*name;
}

int main(int count, char **names) {
    for (const struct kernel *each = flopline_arithmetic; each->name; each++)
        if (wanted(each->set, count, names) && wanted(each->flag, count, names))
            printf("%s %zu %g\n", each->name, each->units,
                   each->run(&(struct job){.repeats = 3, .factor = 1}));
#ifdef __aarch64__ /* the engine's tests run these on x86-64 */
    extern const struct kernel flopline_prices[], flopline_dividers[], flopline_accesses[];
    const struct kernel *tables[] = {flopline_products, flopline_prices, flopline_dividers,
                                     flopline_accesses};
    for (int table = 0; table < 4; table++)
        for (const struct kernel *each = tables[table]; each->name; each++)
            if (wanted(each->set, count, names) && wanted(each->flag, count, names))
                printf("%s %zu %g\n", each->name, each->units,
                       each->run(&(struct job){a, .length = BLOCK, .repeats = 3, .factor = 1}));
#endif
    for (const struct kernel *each = flopline_streams; each->name; each++)
        if (wanted(each->set, count, names)) {
            flopline_fill(a, 2 * BLOCK), flopline_fill(b, 2 * BLOCK), flopline_fill(c, 2 * BLOCK);
            each->run(&(struct job){a, b, c, 2 * BLOCK, BLOCK, BLOCK, 2, 5});
            double sum = 0;
            for (int i = 0; i < 2 * BLOCK; i++)
                sum += a[i] + b[i] + c[i];
            printf("%s %zu %g\n", each->name, each->units, sum);
        }
    return 0;
}
