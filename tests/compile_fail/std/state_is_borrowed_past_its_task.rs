//! Refused with: lifetime may not live long enough

pub fn run(buffers: &ctlpool::Stateful<String>) {
    let _ = buffers.submit(|buffer| {
        let text = buffer.as_str();
        #[cfg(within_limits)]
        let text = text.to_owned();
        text
    });
}
