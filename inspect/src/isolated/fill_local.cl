// Leaves a pattern in local memory, which the next launch finds there on most devices.
kernel void clreplay_fill_local(local volatile uint *memory, uint words, uint pattern) {
    for (uint i = 0; i < words; i++) memory[i] = pattern;
}
