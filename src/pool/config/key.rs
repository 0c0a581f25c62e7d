//! A deserializer for each key of `Config`, which puts the key in its errors. Serde does not, and
//! only some formats do.

use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};

fn naming<E: Error>(key: &str, error: E) -> E {
    E::custom(format_args!("{key}: {}", error.to_string().trim_end()))
}

macro_rules! keys {
    (values: $($key:ident),*; durations: $($duration:ident),*;) => {
        $(pub(super) fn $key<'a, D: Deserializer<'a>, T: Deserialize<'a>>(value: D) -> Result<T, D::Error> {
            T::deserialize(value).map_err(|error| naming(stringify!($key), error))
        })*
        $(pub(super) fn $duration<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
            humantime_serde::deserialize(value).map_err(|error| naming(stringify!($duration), error))
        })*
    };
}

keys! {
    values: threads, core_threads, max_threads, allow_core_timeout, queue, queue_limit, policy, growth,
        strict_fifo, run_on_join, spin, histograms, name, stack_size;
    durations: keep_alive, start_deadline, time_limit;
}
