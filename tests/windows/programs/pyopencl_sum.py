"""Runs a kernel with PyOpenCL, whose wheel has a loader of its own under another name."""

import numpy
import pyopencl as cl

SOURCE = "kernel void square(global int *v) { int i = get_global_id(0); v[i] = v[i] * v[i]; }"

context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
values = numpy.arange(256, dtype="i4")
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
cl.Program(context, SOURCE).build().square(queue, values.shape, None, buffer)
cl.enqueue_copy(queue, values, buffer)
print(values.sum())
