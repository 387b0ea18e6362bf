"""Passes a bad handle, catches the access violation as ctypes lets it, and goes on."""

import ctypes

opencl = ctypes.CDLL("OpenCL.dll")
count = ctypes.c_uint()
opencl.clGetPlatformIDs(0, None, ctypes.byref(count))
for function in [opencl.clFinish, opencl.clRetainKernel]:
    try:
        function(ctypes.c_void_p(8))
    except OSError:
        print("caught")
    opencl.clGetPlatformIDs(0, None, ctypes.byref(count))
