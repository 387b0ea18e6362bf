//! The flag by which a signal ends all work.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

/// Setting this flag, as a signal handler may, ends every job with [`Error::Interrupted`](crate::Error::Interrupted), so
/// that scratch folders are cleared away. A worker that has the terminal goes on.
pub fn interruption() -> &'static Arc<AtomicBool> {
    static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
    &FLAG
}
