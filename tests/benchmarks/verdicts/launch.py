"""The app that is captured: `launch.py CASE...` launches each on the first device.

`launch.py --extensions` prints that device's extensions.
"""

import sys
from typing import Any

import numpy as np
import pyopencl as cl

import corpus
from case import Case, Image

CHANNEL_TYPES = {
    "uint8": cl.channel_type.UNORM_INT8,
    "uint16": cl.channel_type.UNORM_INT16,
    "float16": cl.channel_type.HALF_FLOAT,
    "float32": cl.channel_type.FLOAT,
}


def kernel_argument(context: Any, arg: Any) -> Any:
    """A memory object for an array or an image. A scalar stays as it is."""
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    if isinstance(arg, Image):
        height, width, *channels = arg.pixels.shape
        order = cl.channel_order.RGBA if channels else cl.channel_order.R
        pixel_format = cl.ImageFormat(order, CHANNEL_TYPES[arg.pixels.dtype.name])
        return cl.Image(context, flags, pixel_format, (width, height), hostbuf=arg.pixels)
    return cl.Buffer(context, flags, hostbuf=arg) if isinstance(arg, np.ndarray) else arg


def launch(queue: Any, case: Case) -> None:
    """Builds the case as a program of its own, and runs it to its end."""
    program = cl.Program(queue.context, case.source).build(case.options, cache_dir=False)
    args = [kernel_argument(queue.context, arg) for arg in case.args]
    cl.Kernel(program, case.name)(queue, case.size, case.group, *args)
    queue.finish()


def main(words: list[str]) -> None:
    """Does what the command line asks."""
    device = cl.get_platforms()[0].get_devices()[0]
    if words == ["--extensions"]:
        print(device.extensions)
        return
    cases = {case.name: case for case in corpus.load()}
    # Intel's runtime refuses a context that only its queue still holds.
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    for name in words:
        launch(queue, cases[name])


if __name__ == "__main__":
    main(sys.argv[1:])
