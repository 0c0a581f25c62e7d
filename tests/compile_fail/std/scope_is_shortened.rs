//! Refused with: lifetime may not live long enough

use ctlpool::Scope;

#[cfg(within_limits)]
type Shorter<'short, 'long, 'env> = Scope<'long, 'env>;
#[cfg(not(within_limits))]
type Shorter<'short, 'long, 'env> = Scope<'short, 'env>;

pub fn run<'short, 'long, 'env>(scope: &'short Scope<'long, 'env>) -> &'short Shorter<'short, 'long, 'env> {
    scope
}
