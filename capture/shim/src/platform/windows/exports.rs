//! Looks up a loaded module's exports. `GetProcAddress` would start a DLL that has not started yet, out of its turn.

use super::memory::is_executable;
use object::LittleEndian;
use object::pe::{IMAGE_DIRECTORY_ENTRY_EXPORT, ImageDosHeader, ImageNtHeaders64};
use object::read::pe::{ExportTable, ImageNtHeaders};
use std::ffi::c_void;
use windows_sys::Win32::Foundation::HMODULE;

pub struct Exports<'a> {
    module: HMODULE,
    table: ExportTable<'a>,
}

impl Exports<'_> {
    /// # Safety
    /// The module must stay loaded while this lasts.
    pub unsafe fn of(module: HMODULE) -> Option<Self> {
        // SAFETY: the caller's promise. Windows has checked the headers, and mapped them and what they point to.
        let bytes =
            |offset: u32, size: usize| unsafe { std::slice::from_raw_parts(module.byte_add(offset as _).cast(), size) };
        let start = ImageDosHeader::parse(bytes(0, size_of::<ImageDosHeader>())).ok()?.nt_headers_offset();
        let headers = bytes(start, size_of::<ImageNtHeaders64>() + 16 * size_of::<object::pe::ImageDataDirectory>());
        let (_, directories) = ImageNtHeaders64::parse(headers, &mut 0).ok()?;
        let directory = directories.get(IMAGE_DIRECTORY_ENTRY_EXPORT)?;
        let (address, size) = (directory.virtual_address.get(LittleEndian), directory.size.get(LittleEndian));
        Some(Self { module, table: ExportTable::parse(bytes(address, size as usize), address).ok()? })
    }

    /// The function of this name, unless it is forwarded to another module, or the name is a variable's.
    pub fn function(&self, name: &str) -> Option<*mut c_void> {
        let name_at =
            |pointer: &object::U32<LittleEndian>| self.table.name_from_pointer(pointer.get(LittleEndian)).ok();
        let at = self.table.name_pointers().binary_search_by_key(&Some(name.as_bytes()), name_at).ok()?;
        let address = self.table.address_by_index(self.table.name_ordinals().get(at)?.get(LittleEndian).into()).ok()?;
        let found = self.module.wrapping_byte_add(address as usize);
        (!self.table.is_forward(address) && is_executable(found as u64)).then_some(found)
    }
}
