// A library that puts one frame of its own on the stack.
__attribute__((visibility("default"))) unsigned plugin_call(unsigned (*callback)(void));

unsigned plugin_call(unsigned (*callback)(void)) {
    volatile unsigned result = callback(); // not a tail call
    return result;
}
