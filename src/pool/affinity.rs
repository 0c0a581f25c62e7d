//! The set of CPUs that a thread may run on.
//!
//! On Linux a new thread inherits the set of the thread that starts it. Elsewhere this does nothing.

#[derive(Clone, Copy)]
pub(super) struct Affinity {
    #[cfg(target_os = "linux")]
    cpus: Option<rustix::thread::CpuSet>,
}

impl Affinity {
    /// That of this thread.
    pub(super) fn current() -> Self {
        Self {
            #[cfg(target_os = "linux")]
            cpus: rustix::thread::sched_getaffinity(None).ok(),
        }
    }

    /// Gives it to this thread. If the system refuses, say because those CPUs have since been taken
    /// from the process, the thread keeps the set that it has.
    pub(super) fn apply(self) {
        #[cfg(target_os = "linux")]
        if let Some(cpus) = self.cpus {
            let _ = rustix::thread::sched_setaffinity(None, &cpus);
        }
    }
}
