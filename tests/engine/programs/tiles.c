/* AMX work on tiles of chosen shapes. The instructions are bytes, for older assemblers. */
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
static char data[1024];

/* For C (tile 0) += A (tile 1) B (tile 2). `columns` and `terms` count 32-bit lanes. */
void shape_tiles(int rows, int columns, int terms) {
    struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {1, 0, {0}, {4 * columns, 4 * terms, 4 * columns}, {rows, rows, terms}};
    syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA);
    __asm__ volatile(".byte 0xc4, 0xe2, 0x78, 0x49, 0x00" ::"a"(&config) : "memory"); /* ldtilecfg */
}

/* Each round loads A and B, multiplies them as BF16 and as int8, and stores C. */
void use_tiles(int rounds) {
    while (rounds--)
        __asm__ volatile(".byte 0xc4, 0xe2, 0x7b, 0x4b, 0x0c, 0x08\n" /* tileloadd tmm1 */
                         ".byte 0xc4, 0xe2, 0x7b, 0x4b, 0x14, 0x08\n" /* tileloadd tmm2 */
                         ".byte 0xc4, 0xe2, 0x6a, 0x5c, 0xc1\n"       /* tdpbf16ps */
                         ".byte 0xc4, 0xe2, 0x6b, 0x5e, 0xc1\n"       /* tdpbssd */
                         ".byte 0xc4, 0xe2, 0x7a, 0x4b, 0x04, 0x08\n" /* tilestored tmm0 */
                         ::"a"(data), "c"(64l)
                         : "memory");
}

void use_half_tiles(int rounds) {
    while (rounds--) __asm__ volatile(".byte 0xc4, 0xe2, 0x6b, 0x5c, 0xc1"); /* tdpfp16ps */
}
