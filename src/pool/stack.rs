//! How much of its stack a worker has used, so that tasks that run inside one another cannot
//! overflow it.

#![allow(unsafe_code)]

/// A nested task starts only in this fraction of a stack, so it has most of what any task has.
const NESTING_FRACTION: usize = 4;

/// The part of a thread's stack in which a nested task may start.
#[derive(Clone, Copy)]
pub(super) struct NestingRoom {
    start: usize,
    bytes: usize,
}

impl NestingRoom {
    /// The usual share of a stack of `size` bytes, from here on.
    pub(super) fn usual_share_of(size: usize) -> Self {
        Self::from_here(size / NESTING_FRACTION)
    }

    pub(super) fn from_here(bytes: usize) -> Self {
        Self { start: stack_pointer(), bytes }
    }

    #[inline]
    pub(super) fn is_used_up(self) -> bool {
        self.start.abs_diff(stack_pointer()) > self.bytes
    }
}

/// The size of this thread's stack.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) fn size(_requested: Option<usize>) -> usize {
    let (mut attributes, mut bytes) = (std::mem::MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are used only once they have been filled in, and are destroyed once.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    bytes
}

/// The size of this thread's stack.
#[cfg(target_vendor = "apple")]
pub(super) fn size(_requested: Option<usize>) -> usize {
    // SAFETY: the thread that is asked about is this one, so it is alive.
    unsafe { libc::pthread_get_stacksize_np(libc::pthread_self()) }
}

/// The size of this thread's stack.
#[cfg(windows)]
pub(super) fn size(_requested: Option<usize>) -> usize {
    let (mut low, mut high) = (0, 0);
    // SAFETY: the call only writes to the two variables.
    unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits(&mut low, &mut high) };
    high - low
}

/// The size that this thread's stack is taken to have. A thread factory may have ignored the size
/// that the builder `requested`, so the standard library's default is the most.
#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple", windows)))]
pub(super) fn size(requested: Option<usize>) -> usize {
    requested.unwrap_or(usize::MAX).min(2 << 20)
}

/// The address of a local variable would do, but AddressSanitizer moves those to the heap.
#[inline(always)]
fn stack_pointer() -> usize {
    let pointer: usize;
    // SAFETY: this only reads a register.
    #[cfg(all(target_arch = "x86_64", target_pointer_width = "64", not(miri)))]
    unsafe {
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(all(target_arch = "aarch64", target_pointer_width = "64", not(miri)))]
    unsafe {
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    #[cfg(not(all(
        any(target_arch = "x86_64", target_arch = "aarch64"),
        target_pointer_width = "64",
        not(miri)
    )))]
    {
        let local = 0_u8;
        pointer = std::ptr::from_ref(std::hint::black_box(&local)).addr();
    }
    pointer
}
