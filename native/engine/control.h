/* Starts and stops the engine, in a launched program or around a block of Python. */
#pragma once
#include "thread.h"

/* Serves flopline_request for a thread that is running translated. */
u64 serve_request(Thread *thread, u64 request, u64 argument);
