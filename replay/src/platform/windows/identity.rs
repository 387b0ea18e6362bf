//! Asks the system who the user is, and what the machine is called.

use super::wide;
use clreplay_format::Text;
use std::path::Path;
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::SystemInformation::{ComputerNameDnsHostname, GetComputerNameExW};
use windows_sys::Win32::System::WindowsProgramming::GetUserNameW;

const MAX_LENGTH: u32 = 1024;

/// The user's home folders and names, and the machine's name. The environment and the system may each give their own.
pub fn identity() -> Vec<Text> {
    let variables = ["HOME", "USERNAME", "COMPUTERNAME", "USERDOMAIN", "USERDNSDOMAIN"];
    let mut names: Vec<_> = variables.into_iter().filter_map(|name| std::env::var(name).ok()).collect();
    let home = std::env::home_dir().unwrap_or_default();
    // SAFETY: each call is told the true size of its buffer, and the path ends in a zero.
    let short_home = unsafe {
        names.push(asked(|text| _ = GetUserNameW(text, &mut { MAX_LENGTH })));
        names.push(asked(|text| _ = GetComputerNameExW(ComputerNameDnsHostname, text, &mut { MAX_LENGTH })));
        // `TEMP` often holds this form, such as `C:\Users\JANEDO~1`.
        asked(|text| _ = GetShortPathNameW(wide(&home).as_ptr(), text, MAX_LENGTH))
    };
    for home in [home.to_string_lossy().into(), short_home] {
        // The folder keeps its name when the account gets another.
        names.extend(Path::new(&home).file_name().map(|name| name.to_string_lossy().into()));
        names.extend([home.replace('\\', "/"), home]);
    }
    names.into_iter().filter(|name| !name.is_empty()).map(Text::from).collect()
}

/// The text that a call writes to a buffer; empty if it writes none.
fn asked(call: impl FnOnce(*mut u16)) -> String {
    let mut text = [0; MAX_LENGTH as usize];
    call(text.as_mut_ptr());
    String::from_utf16_lossy(text.split(|unit| *unit == 0).next().unwrap_or_default())
}
