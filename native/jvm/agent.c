/* Starts the agent, and chooses the native methods that are counted. */
#include "agent.h"

#include <dlfcn.h>

#include "../common/import_tables.h"

Environment *tool;
uint64_t (*engine_request)(uint64_t, void *);

static Jvm jvm;
static char *java_home;

/* One of the JDK's own methods is counted too, because it runs each library's JNI_OnLoad. */
static bool is_counted(void *function) {
    Dl_info found;
    uint64_t address = (uint64_t)function;
    if (address >= jvm.library_start && address < jvm.library_end) return false;
    if (!dladdr(function, &found)) return true;
    size_t length = strlen(java_home);
    if (strncmp(found.dli_fname, java_home, length) || strncmp(found.dli_fname + length, "/lib/", 5)) return true;
    return found.dli_sname && strstr(found.dli_sname, "_NativeLibraries_load");
}

static void on_bind(Environment *unused, Environment *jni, void *thread, Method method, void *function,
                    void **replacement) {
    (void)unused, (void)jni, (void)thread, (void)method;
    static bool logged;
    if (!__atomic_exchange_n(&logged, true, __ATOMIC_RELAXED))
        log_code_cache(*jvm.generated_start, *jvm.generated_end);
    if (!function || !is_counted(function)) return;
    void *entrance = entrance_for(function, true);
    if (entrance) *replacement = entrance;
    else log_missed_method();
}

static uint64_t exported_word(const char *name) {
    const uint64_t *word = dlsym(RTLD_DEFAULT, name);
    return word ? *word : 0;
}

/* HotSpot exports a table of its variables, for debuggers. */
static const uint64_t *code_cache_variable(const char *wanted) {
    uint64_t entry = exported_word("gHotSpotVMStructs");
    uint64_t stride = exported_word("gHotSpotVMStructEntryArrayStride");
    uint64_t type_at = exported_word("gHotSpotVMStructEntryTypeNameOffset");
    uint64_t field_at = exported_word("gHotSpotVMStructEntryFieldNameOffset");
    uint64_t address_at = exported_word("gHotSpotVMStructEntryAddressOffset");
    for (; entry && stride && *(char **)(entry + type_at); entry += stride)
        if (!strcmp(*(char **)(entry + type_at), "CodeCache") && !strcmp(*(char **)(entry + field_at), wanted))
            return *(const uint64_t **)(entry + address_at);
    return NULL;
}

static int find_jvm(struct dl_phdr_info *info, size_t size, void *found) {
    (void)size;
    struct library *library = found;
    *library = describe_library(info);
    return within(library->whole, (uintptr_t)jvm.generated_start);
}

/* The engine has to see libraries come and go, and the threads that their constructors start. */
static bool hook_loader(const struct library *library) {
    void *load = dlopen, *unload = dlclose;
    struct hook hooks[] = {{"dlopen", entrance_for(load, false), &load},
                           {"dlclose", entrance_for(unload, false), &unload},
                           {0}};
    return patch_imports(library, hooks) >= 2;
}

static bool listen_for_binding(void) {
    void *callbacks[NATIVE_METHOD_BIND - FIRST_EVENT + 1] = {[NATIVE_METHOD_BIND - FIRST_EVENT] = on_bind};
    return !CALL(SetEventCallbacks, tool, callbacks, sizeof callbacks) &&
           !CALL(SetEventNotificationMode, tool, JVMTI_ENABLE, NATIVE_METHOD_BIND, NULL);
}

/* If anything is missing, the whole JVM stays in the engine, or out of it: the option that names
 * the agent may have been passed on to a child. */
int32_t Agent_OnLoad(Environment *vm, const char *folder, void *reserved) {
    (void)reserved;
    const uint64_t capabilities[2] = {CAN_GET_SOURCE_FILE | CAN_GET_LINES | CAN_HEAR_OF_BINDING};
    struct library library;
    if (engine_request || !folder || !(engine_request = dlsym(RTLD_DEFAULT, "flopline_request"))) return 0;
    jvm.generated_start = code_cache_variable("_low_bound");
    jvm.generated_end = code_cache_variable("_high_bound");
    if (!jvm.generated_start || !jvm.generated_end || !dl_iterate_phdr(find_jvm, &library) ||
        CALL(GetEnv, vm, &tool, JVMTI_VERSION_1_2) || CALL(AddCapabilities, tool, capabilities) ||
        CALL(GetSystemProperty, tool, "java.home", &java_home) || !prepare_crossings() ||
        !open_log(folder))
        return 0;
    jvm.library_start = library.whole.start, jvm.library_end = library.whole.end;
    jvm.leave = (uint64_t)leave, jvm.stubs_end = (uint64_t)stubs_end;
    if (hook_loader(&library) && listen_for_binding() && engine_request(REQUEST_JVM, &jvm)) go_native();
    return 0;
}
