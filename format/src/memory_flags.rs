//! Groups of `cl_mem_flags`.

use opencl_sys as cl;

/// The flags that say how kernels may use a memory object.
pub const KERNEL_ACCESS: u64 = cl::CL_MEM_READ_WRITE | cl::CL_MEM_READ_ONLY | cl::CL_MEM_WRITE_ONLY;
