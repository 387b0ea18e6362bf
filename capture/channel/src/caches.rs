//! The apps whose program caches a capture bypasses.
//!
//! With a warm cache an app loads binaries and never shows its source, so its trace would run on one driver only.

pub use crate::compat::caches::*;

/// How to make one app build from source, and leave its cache as it was.
pub struct Cache {
    /// The app's name.
    pub app: &'static str,
    /// How to bypass its cache.
    pub detour: Bypass,
}

/// A way to bypass a cache.
pub enum Bypass {
    /// The app has its own switch.
    Switch {
        /// The variables to set.
        variables: &'static [(&'static str, &'static str)],
        /// Part of the path of a library that the app has loaded, by which it is recognised. The first match counts.
        library: &'static str,
    },
    /// The cache's files are looked for in an empty folder instead.
    Redirect {
        /// The name of the cache's folder, in which `*` stands for anything.
        folder: &'static str,
        /// How the paths to redirect end.
        ending: &'static str,
    },
}

const fn switch(app: &'static str, library: &'static str, variables: &'static [(&str, &str)]) -> Cache {
    Cache { app, detour: Bypass::Switch { variables, library } }
}

const fn redirect(app: &'static str, folder: &'static str, ending: &'static str) -> Cache {
    Cache { app, detour: Bypass::Redirect { folder, ending } }
}

/// Every known cache.
pub const CACHES: &[Cache] = &[
    switch("PyOpenCL", "/pyopencl/", &[("PYOPENCL_NO_CACHE", "1")]),
    switch("OpenCV", "opencv", &[("OPENCV_OPENCL_CACHE_ENABLE", "0")]),
    // Its Python wheel for Windows has all of it in one library.
    switch("OpenCV", "/cv2.pyd", &[]),
    switch("tinygrad", "/_sqlite3.", &[("CCACHE", "0"), ("DISABLE_COMPILER_CACHE", "1")]),
    redirect("darktable", "cached_*kernels_for_*", ""),
    redirect("hashcat", "kernels", ".kernel"),
];

/// The variables that sequence caches off, with their values.
pub fn switches() -> impl Iterator<Item = (&'static str, &'static str)> {
    let variables = |cache: &Cache| if let Bypass::Switch { variables, .. } = cache.detour { variables } else { &[] };
    CACHES.iter().flat_map(variables).copied()
}

/// If the path lies in a cache that is redirected: that cache's place in the table, and the path from its folder on.
pub fn redirected(path: &[u8]) -> Option<(usize, &[u8])> {
    CACHES.iter().enumerate().find_map(|(index, cache)| {
        let Bypass::Redirect { folder, ending } = cache.detour else { return None };
        let names = path.ends_with(ending.as_bytes()).then(|| path.rsplitn(3, |&byte| byte == b'/').take(2))?;
        let mut start = path.len() + 1;
        for name in names {
            start -= name.len() + 1;
            if matches(folder.as_bytes(), name) {
                return Some((index, &path[start..]));
            }
        }
        None
    })
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match pattern.split_first() {
        None => name.is_empty(),
        Some((b'*', rest)) => (0..=name.len()).any(|skip| matches(rest, &name[skip..])),
        Some((first, rest)) => name.first() == Some(first) && matches(rest, &name[1..]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cache_files_are_redirected() {
        let tail = |path: &'static str| redirected(path.as_bytes()).map(|(_, tail)| str::from_utf8(tail).unwrap());
        assert_eq!(tail("/c/cached_v1_kernels_for_cpu/a.cl.bin"), Some("cached_v1_kernels_for_cpu/a.cl.bin"));
        assert_eq!(tail("cached_kernels_for_cpu"), Some("cached_kernels_for_cpu"));
        assert_eq!(tail("/c/hashcat/kernels/m0.1f.kernel"), Some("kernels/m0.1f.kernel"));
        assert_eq!(tail("/usr/share/darktable/kernels/basic.cl"), None);
        assert_eq!(tail("/c/blur.kernel"), None);
    }
}
