//! The guides, which are the pages of the `docs` folder. This module has no code.
//!
//! Start with [`pools`], or with [`from_java`] if you know the JDK's executors.

// Including a page here also makes doctests of its snippets. `.ci/snippets` checks that none is missing.

#[doc = include_str!("../docs/pools.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod pools {}

#[doc = include_str!("../docs/steps.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod steps {}

#[doc = include_str!("../docs/scheduling.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod scheduling {}

#[doc = include_str!("../docs/parallel.md")]
#[doc = include_str!("guides/links.html")]
pub mod parallel {}

#[doc = include_str!("../docs/servers.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod servers {}

#[cfg(any(not(doctest), all(feature = "prometheus", feature = "serde")))]
#[doc = include_str!("../docs/operating.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod operating {}

#[doc = include_str!("../docs/embedded.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod embedded {}

#[doc = include_str!("../docs/from-java.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod from_java {}

#[doc = include_str!("../docs/guarantees.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod guarantees {}

#[doc = include_str!("../docs/performance.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod performance {}

#[doc = include_str!("../docs/architecture.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod architecture {}

#[doc = include_str!("../docs/testing.md")]
#[cfg_attr(not(doctest), doc = include_str!("guides/links.html"))]
pub mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
