/* CUPTI's interface over a GPU whose work takes the time that it is told to. It is built against
   NVIDIA's own headers, so its records and constants are the real ones. */
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <string.h>

static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static const char *const functions[] = {
    [CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel] = "cuLaunchKernel",
    [CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2] = "cuMemcpyDtoHAsync_v2",
    [CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeer] = "cuMemcpyPeer",
    [CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2] = "cuMemsetD8_v2",
    [CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize] = "cuEventSynchronize",
    [CUPTI_DRIVER_TRACE_CBID_SIZE] = 0,
};
static char followed[CUPTI_DRIVER_TRACE_CBID_SIZE], enabled[CUPTI_ACTIVITY_KIND_COUNT];
static uint32_t correlation;
static uint8_t *buffer;
static size_t size, used;
enum { RECORD = 256, START = 1000, DEVICE = 1 };

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function, void *user) {
    if (callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return callback = function, CUPTI_SUCCESS;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { return callback = NULL, CUPTI_SUCCESS; }
CUptiResult cuptiGetResultString(CUptiResult result, const char **text) { return *text = "no", CUPTI_SUCCESS; }
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
    return *name = functions[id], CUPTI_SUCCESS;
}
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    return followed[id] = on, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc first, CUpti_BuffersCallbackCompleteFunc second) {
    return request = first, complete = second, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return enabled[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled[kind] = 0, CUPTI_SUCCESS; }
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    if (buffer) complete(NULL, 0, buffer, size, used);
    return buffer = NULL, used = 0, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t valid, CUpti_Activity **record) {
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + RECORD : records);
    return (uint8_t *)*record < records + valid ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

static void call_driver(CUpti_CallbackId id) {
    uint64_t scratch;
    CUpti_CallbackData data = {.functionName = functions[id], .correlationData = &scratch, .correlationId = ++correlation};
    if (!callback || !followed[id]) return;
    data.callbackSite = CUPTI_API_ENTER, callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    data.callbackSite = CUPTI_API_EXIT, callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

static void add(const void *record, size_t bytes) {
    size_t most;
    if (!enabled[((const CUpti_Activity *)record)->kind]) return;
    if (used + RECORD > size) cuptiActivityFlushAll(0);
    if (!buffer) request(&buffer, &size, &most);
    memcpy(buffer + used, record, bytes);
    used += RECORD;
}
#define ADD(type, kind, ...) add(&(type){CUPTI_ACTIVITY_KIND_##kind, .start = START, .end = START + time, .correlationId = correlation, __VA_ARGS__}, sizeof(type))

/* One launch has any number of kernels: none while a graph is captured, and many when it runs. */
void launch(int kernels, int time) {
    call_driver(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    while (kernels--) ADD(CUpti_ActivityKernel9, CONCURRENT_KERNEL, .deviceId = DEVICE, .name = "_ZN4blas4axpyIfEEvPT_");
}
void launch_into_full_queue(int time) {
    launch(1, 1);
    ADD(CUpti_ActivityOverhead3, OVERHEAD, .overheadKind = CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL);
}
void move(int bytes, int time) {
    call_driver(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2);
    ADD(CUpti_ActivityMemset4, MEMSET, .deviceId = DEVICE, .bytes = bytes, .value = 1);
    call_driver(CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeer);
    ADD(CUpti_ActivityMemcpyPtoP4, MEMCPY2, .deviceId = DEVICE, .bytes = bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
    call_driver(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2);
    ADD(CUpti_ActivityMemcpy5, MEMCPY, .deviceId = DEVICE, .bytes = bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH);
}
void synchronise(void) { call_driver(CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize); }
