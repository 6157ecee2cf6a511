"""Small networks and programs for the tests of the bench, the plugin and the commands."""

from brownout import Source, build_program
from brownout.strategies import Builder


def pooling(width=64, seed=0):
    """An int8 autoencoder with float32 at both ends, whose only weights are a gain and a bias."""
    net = Builder((1, width, 4), "float32", seed)
    x = net.max_pool(net.quantize(net.input, "int8"), (1, 2))
    net.quantize(net.resize(net.batch_norm(x), (1, 2)), "float32")
    return net.graph(name="pooling")


def blinker(*turns):
    """Return an ELF that shows one marker window for each number of turns of a loop."""
    text = f"""
        #include "board.h"
        int main(void) {{
            static const uint32_t turns[] = {{{", ".join(map(str, turns))}, 0}};
            for (const uint32_t *each = turns; *each; each++) {{
                board_sleep_us(500);
                uint32_t left = *each;
                board_marker(true);
                __asm volatile("1: subs %0, #1\\n bne 1b" : "+l"(left) : : "cc");
                board_marker(false);
            }}
            for (;;)
                board_sleep_us(100000);
        }}
    """
    return build_program([Source("blinker.c", text)])
