/* The little of JNI and the JVM Tool Interface that the agent uses, so that no JDK is needed to
 * build it. An environment points to a table of functions, whose places the specifications fix. */
#pragma once
#include <stdint.h>

typedef void *const *Environment;
typedef void *Method, *Class;

typedef struct {
    Method method;
    int64_t location; /* -1 in a native method */
} JavaFrame;

typedef struct {
    int64_t start;
    int32_t line;
} LineEntry;

#define INTERFACE(name, index, ...) \
    enum { name##_INDEX = index }; \
    typedef int32_t (*name)(Environment *, __VA_ARGS__)
/* Gives 0 on success. */
#define CALL(name, environment, ...) ((name)(*(environment))[name##_INDEX])(environment, __VA_ARGS__)

INTERFACE(GetEnv, 6, Environment **, int32_t version); /* of a JavaVM */
INTERFACE(DeleteLocalRef, 23, void *);                 /* of a JNIEnv */

/* The tool interface numbers its functions from 1. */
INTERFACE(SetEventNotificationMode, 2 - 1, int32_t mode, int32_t event, void *thread, ...);
INTERFACE(Deallocate, 47 - 1, void *);
INTERFACE(GetClassSignature, 48 - 1, Class, char **signature, char **generic);
INTERFACE(GetSourceFileName, 50 - 1, Class, char **);
INTERFACE(GetMethodName, 64 - 1, Method, char **name, char **signature, char **generic);
INTERFACE(GetMethodDeclaringClass, 65 - 1, Method, Class *);
INTERFACE(GetLineNumberTable, 70 - 1, Method, int32_t *count, LineEntry **);
INTERFACE(GetStackTrace, 104 - 1, void *thread, int32_t first, int32_t most, JavaFrame *, int32_t *count);
INTERFACE(SetEventCallbacks, 122 - 1, void *const *callbacks, int32_t size);
INTERFACE(GetSystemProperty, 131 - 1, const char *, char **);
INTERFACE(AddCapabilities, 142 - 1, const uint64_t bits[2]);

enum { JVMTI_VERSION_1_2 = 0x30010200, JVMTI_ENABLE = 1, FIRST_EVENT = 50, NATIVE_METHOD_BIND = 67 };
enum { CAN_GET_SOURCE_FILE = 1 << 11, CAN_GET_LINES = 1 << 12, CAN_HEAR_OF_BINDING = 1 << 30 };
