#include "launches.h"

#include "counts.h"
#include "faults.h"
#include "symbols.h"
#include "workers.h"

/* CUDA's driver and runtime, HIP, Level Zero and OpenCL. */
#define LIBRARIES "/libcuda.so\0/libcudart\0/libamdhip64\0/libze_loader\0/libOpenCL\0"
#define FUNCTIONS "LaunchKernel\0LaunchCooperative\0LaunchMultiple\0GraphLaunch\0NDRangeKernel\0"
#define OPENCL_LAUNCH_ENTRY 59 /* in the table of functions that each driver gives its objects */

enum { OWN_DRIVER = 1, DRIVER_OF_QUEUE };
static Map functions;

static void note_function(Elf elf, const Elf64_Sym *symbol, const char *name, const void *library) {
    u64 address = contains_any(name, FUNCTIONS) ? symbol_address(elf, symbol, library) : 0;
    u64 *kind = address ? map_slot(&functions, address) : NULL;
    if (kind) *kind = starts_with(name, "clEnqueue") ? DRIVER_OF_QUEUE : OWN_DRIVER;
}

void find_launch_functions(Mapping *library, const char *path) {
    library->launches = contains_any(path, LIBRARIES);
    if (library->launches) each_symbol_of(library, path, STT_FUNC, note_function);
}

static u64 kind_at(u64 pc) {
    u64 *kind = map_slot(&functions, pc);
    return kind ? *kind : 0;
}

bool is_launch_function(const Mapping *library, u64 pc) { return library->launches && kind_at(pc); }

/* An OpenCL device may be the CPU, so the launch goes to the driver that the queue belongs to. */
static bool find_opencl_driver(Thread *thread, u64 *pc) {
    u64 *table;
    return copy_guarded(thread, &table, (void *)first_argument(thread), sizeof table) &&
           copy_guarded(thread, pc, table + OPENCL_LAUNCH_ENTRY, sizeof *pc);
}

void count_launch(Thread *thread, u64 pc) {
    lock();
    u64 kind = kind_at(pc);
    unlock();
    if (kind == DRIVER_OF_QUEUE && !find_opencl_driver(thread, &pc)) return;
    u64 context = context_of(thread);
    lock();
    Mapping *driver = known_mapping(pc);
    BlockRecord entry = {.pc = pc, .mapping = driver ? driver->number : 0, .kind = BLOCK_LAUNCHES};
    u32 block = driver ? block_number(entry, (const u8 *)pc, 1) : BLOCK_NONE;
    unlock();
    if (block) count_in_slot(thread, context, block, 1);
}
