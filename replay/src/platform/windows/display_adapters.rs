//! Reads the OpenCL drivers that come with the drivers of display adapters.

use super::wide;
use std::path::PathBuf;
use std::ptr::null_mut;
use windows_registry::Key;
use windows_sys::Win32::Devices::DeviceAndDriverInstallation::*;
use windows_sys::Win32::System::Registry::KEY_QUERY_VALUE;

const DISPLAY_CLASS: &str = "{4d36e968-e325-11ce-bfc1-08002be10318}";
const SOFTWARE_COMPONENT_CLASS: &str = "{5c4c3332-344d-483c-8739-259e934c9cc8}";

/// A device in the system's device tree.
#[derive(Clone, Copy)]
struct DeviceNode(u32);

/// Where each driver is registered, with its library. That is in the software key of an adapter, or else in that of a
/// software component below it.
pub(super) fn drivers() -> Vec<(String, PathBuf)> {
    let of_adapter = |adapter: DeviceNode| {
        let components =
            adapter.children().filter(|child| child.is_of_class(SOFTWARE_COMPONENT_CLASS) && child.is_ready());
        [adapter].into_iter().chain(components).find_map(DeviceNode::driver)
    };
    present_adapters().into_iter().filter(|adapter| adapter.is_ready()).filter_map(of_adapter).collect()
}

fn present_adapters() -> Vec<DeviceNode> {
    let (class, flags) = (wide(DISPLAY_CLASS), CM_GETIDLIST_FILTER_CLASS | CM_GETIDLIST_FILTER_PRESENT);
    // There is room for over 300 ids of the greatest length.
    let mut ids = vec![0; 1 << 16];
    // SAFETY: the class ends in a zero, and the list is as long as the call is told.
    if unsafe { CM_Get_Device_ID_ListW(class.as_ptr(), ids.as_mut_ptr(), ids.len() as u32, flags) } != CR_SUCCESS {
        return Vec::new();
    }
    let ids = ids.split_inclusive(|unit| *unit == 0).take_while(|id| id.len() > 1);
    // SAFETY: each id ends in a zero.
    ids.filter_map(|id| DeviceNode::from_call(|node| unsafe { CM_Locate_DevNodeW(node, id.as_ptr(), 0) })).collect()
}

impl DeviceNode {
    fn from_call(call: impl FnOnce(&mut u32) -> CONFIGRET) -> Option<Self> {
        let mut node = 0;
        (call(&mut node) == CR_SUCCESS).then_some(Self(node))
    }

    fn children(self) -> impl Iterator<Item = Self> {
        // SAFETY: the result outlives the call.
        let first = Self::from_call(|child| unsafe { CM_Get_Child(child, self.0, 0) });
        // SAFETY: likewise.
        std::iter::successors(first, |last| Self::from_call(|next| unsafe { CM_Get_Sibling(next, last.0, 0) }))
    }

    /// Until Windows has restarted after an update, a device's key names a library that does not fit its running driver.
    fn is_ready(self) -> bool {
        let (mut status, mut problem) = (0, 0);
        // SAFETY: both results outlive the call.
        let is_known = unsafe { CM_Get_DevNode_Status(&mut status, &mut problem, self.0, 0) } == CR_SUCCESS;
        is_known && status & DN_NEED_RESTART == 0 && !(status & DN_HAS_PROBLEM != 0 && problem == CM_PROB_NEED_RESTART)
    }

    fn property(self, property: u32) -> String {
        let mut text = [0u16; 256];
        let (pointer, mut size) = (text.as_mut_ptr().cast(), size_of_val(&text) as u32);
        // SAFETY: the buffer is as large as the call is told.
        unsafe { CM_Get_DevNode_Registry_PropertyW(self.0, property, null_mut(), pointer, &mut size, 0) };
        String::from_utf16_lossy(text.split(|unit| *unit == 0).next().unwrap_or_default())
    }

    fn is_of_class(self, class: &str) -> bool {
        self.property(CM_DRP_CLASSGUID).eq_ignore_ascii_case(class)
    }

    fn driver(self) -> Option<(String, PathBuf)> {
        let mut key = null_mut();
        // SAFETY: the call fills the key if it succeeds, and nothing else owns that.
        let key = unsafe {
            let existing = RegDisposition_OpenExisting;
            let opened = CM_Open_DevNode_Key(self.0, KEY_QUERY_VALUE, 0, existing, &mut key, CM_REGISTRY_SOFTWARE);
            (opened == CR_SUCCESS).then(|| Key::from_raw(key))?
        };
        // It is one text, or a list whose first counts.
        let value = key.get_value("OpenCLDriverName").ok()?;
        let library = value.as_wide().split(|unit| *unit == 0).next().filter(|name| !name.is_empty())?;
        let subject = format!("OpenCLDriverName of {}", self.property(CM_DRP_DEVICEDESC));
        Some((subject, String::from_utf16_lossy(library).into()))
    }
}
