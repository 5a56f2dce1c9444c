/* A QEMU plugin that prints how many instructions a single-threaded AArch64 program has executed,
 * each time that it calls getppid.
 * Debian ships no header for plugins, so these are the few declarations of version 1 and 2. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef struct Block Block;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*translated)(uint64_t, Block *));
void qemu_plugin_register_vcpu_tb_exec_cb(Block *block, void (*ran)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, void (*called)(uint64_t, unsigned, int64_t, int64_t));
size_t qemu_plugin_tb_n_insns(const Block *block);

int qemu_plugin_version = PLUGIN_VERSION;
static uint64_t executed;

static void ran(unsigned cpu, void *instructions) { (void)cpu, executed += (size_t)instructions; }

static void translated(uint64_t id, Block *block) {
    (void)id;
    qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t id, unsigned cpu, int64_t number, int64_t result) {
    enum { GETPPID = 173 };
    (void)id, (void)cpu, (void)result;
    if (number == GETPPID) fprintf(stderr, "%lu\n", executed);
}

int qemu_plugin_install(uint64_t id) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, called);
    return 0;
}
