//! Reads property lists, in which a key has one value or a list of its own.

use opencl_sys as cl;

/// One entry of a property list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Property<'a> {
    /// Its key.
    pub key: u64,
    /// Its one value or, if the key [takes a list](Self::takes_list), that list without its terminator.
    pub values: &'a [u64],
}

impl<'a> Property<'a> {
    /// The entries up to the terminator, or up to one that is cut short.
    pub fn all(mut list: &'a [u64]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (&key, rest) = list.split_first().filter(|(key, _)| **key != 0)?;
            let (count, terminators) =
                if Self::takes_list(key) { (rest.iter().position(|word| *word == 0)?, 1) } else { (1, 0) };
            let (values, after) = rest.split_at_checked(count)?;
            list = &after[terminators..];
            Some(Self { key, values })
        })
    }

    /// Whether this key is followed by any number of values, and then a zero.
    pub fn takes_list(key: u64) -> bool {
        Self::lists_devices(key) || key == cl::CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR
    }

    /// Whether this key's values are devices. In a trace they are ids.
    pub fn lists_devices(key: u64) -> bool {
        key == cl::CL_MEM_DEVICE_HANDLE_LIST_KHR || key == cl::CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR as u64
    }

    /// Whether it gives a buffer or an image a handle of `cl_khr_external_memory`: a file descriptor, a Windows or
    /// Direct3D handle or name, or an Android hardware buffer.
    pub fn imports_memory(&self) -> bool {
        matches!(self.key, 0x2060..=0x2067 | 0x2069 | 0x2070)
    }

    /// Whether its value is an address, a handle or a descriptor that only the app's process can use: of OpenGL and its
    /// window systems, of Direct3D, DXVA or VA-API, of a list of devices, or of external memory.
    pub fn holds_app_handle(key: u64) -> bool {
        let is_of_direct3d = matches!(key, 0x2025..=0x2027 | 0x4014 | 0x401D | 0x4026 | 0x4072 | 0x4073);
        is_of_direct3d || matches!(key, 0x2008..=0x200C | 0x2051 | 0x2060..=0x2070 | 0x4097)
    }

    /// Whether it lets something other than the app's OpenCL calls signal a semaphore, or wait for it. Any key that
    /// this version does not know may.
    pub fn shares_semaphore(&self) -> bool {
        let is_plain = self.key == cl::CL_SEMAPHORE_TYPE_KHR as u64 || Self::lists_devices(self.key);
        !is_plain && !self.values.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(list: &[u64]) -> Vec<(u64, Vec<u64>)> {
        Property::all(list).map(|it| (it.key, it.values.to_vec())).collect()
    }

    #[test]
    fn a_list_of_devices_does_not_end_the_properties() {
        assert_eq!(entries(&[0x2051, 7, 0, 0x2060, 0, 0]), [(0x2051, vec![7]), (0x2060, vec![0])]);
        assert_eq!(entries(&[0x2067, 3, 0x2051, 7, 8, 0, 0, 0x2060, 3]), [(0x2067, vec![3]), (0x2051, vec![7, 8])]);
    }

    #[test]
    fn an_entry_that_is_cut_short_is_left_out() {
        assert_eq!(entries(&[0x2060, 3, 0x2051, 7]), [(0x2060, vec![3])]);
        assert_eq!(entries(&[0x2060]), []);
    }

    #[test]
    fn a_semaphore_is_shared_if_it_is_imported_or_can_be_exported() {
        let is_shared = |list| Property::all(list).any(|it| it.shares_semaphore());
        assert!(!is_shared(&[0x203D, 1, 0x2053, 7, 0, 0x203F, 0, 0]));
        assert!(is_shared(&[0x203D, 1, 0x203F, 0x2055, 0, 0]));
        assert!(is_shared(&[0x2058, u64::MAX, 0x203D, 1, 0]));
    }
}
