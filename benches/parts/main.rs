//! Times Recipe's parts, from one sealed frame up to a whole cluster in one thread.
//! `cargo test` runs each of them once.

mod client;
mod host;
mod replica;
mod resp;
mod shield;
mod store;

use criterion::Criterion;

/// The smallest value that `recipe bench` writes, its usual one, and a page.
const SIZES: [usize; 3] = [16, 256, 4096];
/// As in the reference workload.
const KEYS: usize = 10_000;

fn key(number: usize) -> Vec<u8> {
    format!("key:{number:016}").into_bytes()
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for time in [shield::time, store::time, resp::time, replica::time_journal, replica::time_whole]
    {
        time(&mut criterion);
    }
    criterion.final_summary();
}
