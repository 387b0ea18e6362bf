//! Recognises the calls of `cl_ext_buffer_device_address`, by which kernels reach buffers as they do SVM.

use crate::{Action, Attribute, Call, Fact, Function, Key};

/// The extension's name.
pub const EXTENSION: &str = "cl_ext_buffer_device_address";
/// `CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT`, the property that asks for an address.
pub const PROPERTY: u64 = 0x5000;
/// `CL_MEM_DEVICE_ADDRESS_EXT`, the query that gives it for each device of the context.
pub const QUERY: u32 = 0x5001;
/// `CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT`, the list of those that a kernel uses indirectly.
pub const EXEC_INFO: u64 = 0x5002;

impl Function {
    /// Whether the pointers of a call are device addresses, given its `param_name` if it has one.
    pub fn takes_device_addresses(&self, param_name: u64) -> bool {
        self.has(Attribute::DeviceAddress) || (self.action == Action::SetExecInfo && param_name == EXEC_INFO)
    }
}

impl Call {
    /// Whether its pointers are device addresses, which lie in buffers and not in allocations.
    pub fn takes_device_addresses(&self) -> bool {
        self.function.takes_device_addresses(self.get(Key::param_name).number())
    }

    /// The device address of the buffer that it made, if that has one.
    pub fn device_address(&self) -> Option<u64> {
        self.facts().find_map(|fact| if let Fact::DeviceAddress(at) = fact { Some(*at) } else { None })
    }
}
