//! Warning of `submit(|| async { .. })`, which makes a future and never polls it.
//!
//! The compiler warns of a future that is joined and then unused, but not of one whose handle is dropped.
//! No bound can forbid it either, since a task may return any type. So a debug build looks at the name
//! of each type that a task returns and nobody takes.

use std::any::type_name;
use std::io::{Write, stderr};
use std::sync::Once;

/// For a task's value that is dropped without its handle having taken it.
#[inline]
pub(super) fn warn_if_future<T>() {
    static WARNING: Once = Once::new();
    if cfg!(debug_assertions) && is_future_or_closure(type_name::<T>()) {
        WARNING.call_once(|| {
            let _ = writeln!(
                stderr(),
                "ctlpool: a task returned a future or closure that nobody ran ({}). \
                 For `submit(|| async {{ .. }})`, write `spawn_future(async {{ .. }})`.",
                type_name::<T>()
            );
        });
    }
}

/// The compiler gives async blocks and closures the same names.
fn is_future_or_closure(name: &str) -> bool {
    name.ends_with("{{closure}}") || (name.starts_with("core::pin::Pin<") && name.contains("::Future<"))
}

#[cfg(all(test, not(ctlpool_loom)))]
mod tests {
    use std::any::type_name_of_val;
    use std::pin::Pin;

    use super::is_future_or_closure;

    #[test]
    fn futures_are_told_from_other_values_by_name() {
        async fn function() {}
        let boxed: Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(async {});
        let futures = [type_name_of_val(&async {}), type_name_of_val(&function()), type_name_of_val(&boxed)];
        assert_eq!(futures.map(is_future_or_closure), [true; 3]);
        let others = [type_name_of_val(&7), type_name_of_val(&(0..7).map(|n| n + 1))];
        assert_eq!(others.map(is_future_or_closure), [false; 2]);
    }
}
