//! Asks the system who the user is, and what the machine is called.

use clreplay_format::Text;
use std::ffi::CStr;

/// The user's home folders and names, and the machine's name. The environment and the system may each give their own.
pub fn identity() -> Vec<Text> {
    let variables = ["HOME", "USER", "LOGNAME", "SUDO_USER", "HOSTNAME"].into_iter().filter_map(std::env::var_os);
    let mut names: Vec<_> = variables.map(|value| Text(value.into_encoded_bytes())).collect();
    let mut buffer = vec![0; 16 << 10];
    // SAFETY: zeros are valid for both structures. Each call is told the true size of what it may write, and leaves C
    // strings in the fields that are read: `getpwuid_r` in `buffer`, which outlives them, if it sets `found`.
    unsafe {
        let (mut system, mut user): (libc::utsname, libc::passwd) = std::mem::zeroed();
        let mut found = std::ptr::null_mut();
        libc::uname(&raw mut system);
        names.push(CStr::from_ptr(system.nodename.as_ptr()).to_bytes().into());
        libc::getpwuid_r(libc::getuid(), &raw mut user, buffer.as_mut_ptr(), buffer.len(), &raw mut found);
        if !found.is_null() {
            names.extend([user.pw_name, user.pw_dir].map(|text| CStr::from_ptr(text).to_bytes().into()));
        }
    }
    names
}
