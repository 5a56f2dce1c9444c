/* Masked instructions, once in straight code and then in a loop. K1 has two of its low four bits
 * set, three of eight, five of sixteen or more, and bit 0 clear. */
static double data[8];

/* Each round does 29 FLOPs and 25 integer operations, and moves 100 bytes. */
void use_masks(int rounds) {
    __asm__ volatile("kmovw %0, %%k1" ::"r"(0x3016));
    while (rounds--)
        __asm__ volatile("vaddpd %%zmm1, %%zmm2, %%zmm3%{%%k1%}\n"             /* 3 */
                         "vfmadd231ps %%zmm1, %%zmm2, %%zmm3%{%%k1%}%{z%}\n"   /* 10 */
                         "vmulpd %%ymm1, %%ymm2, %%ymm3%{%%k1%}\n"             /* 2 */
                         "vaddsd %%xmm1, %%xmm2, %%xmm3%{%%k1%}\n"             /* 0 */
                         "vsubpd %{rz-sae%}, %%zmm1, %%zmm2, %%zmm3%{%%k1%}\n" /* 3 */
                         "vaddpd %%zmm1, %%zmm2, %%zmm3\n"                     /* 8 */
                         "vaddpd (%0)%{1to8%}, %%zmm2, %%zmm3%{%%k1%}\n"       /* 3, 8 bytes */
                         "vpaddd %%zmm1, %%zmm2, %%zmm3%{%%k1%}\n"             /* 5 on integers */
                         "vpaddb %%zmm1, %%zmm2, %%zmm3%{%%k1%}\n"             /* 5 on integers */
                         "vpmaddwd %%zmm1, %%zmm2, %%zmm3%{%%k1%}\n"           /* 15 on integers */
                         "vmovupd (%0), %%zmm3%{%%k1%}\n"                      /* 24 bytes */
                         "vmovups %%zmm3, (%0)%{%%k1%}\n"                      /* 20 bytes */
                         "vcmpeqpd (%0), %%zmm3, %%k2%{%%k1%}\n"               /* 24 bytes */
                         "kmovw %1, %%k2\n"
                         "vpxord %%zmm4, %%zmm4, %%zmm4\n"
                         "vgatherqpd (%0, %%zmm4), %%zmm3%{%%k2%}\n" /* 24 bytes */
                         ::"r"(data), "r"(0x3016)
                         : "xmm3", "xmm4", "memory");
}
