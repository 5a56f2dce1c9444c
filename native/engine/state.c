#include "state.h"

Settings settings;
bool running, stopping;
u32 session;
