//! Checks the values that nobody reads, a few at a time.

use std::time::Duration;

use recipe_core::store::{Contents, StoreError};

/// About 1.6 MB a second, for a thousandth of a core.
const BYTES_PER_TICK: usize = 64 << 10;
/// What opening a value costs apart from its bytes.
const BYTES_PER_VALUE: usize = 256;

/// A pass over the live store. A page that changes under it may be checked in part, until the next.
#[derive(Default)]
pub(crate) struct Scrub {
    page: usize,
    entry: usize,
    /// What a large value has taken from later ticks.
    debt_bytes: usize,
    resume_at: Duration,
}

impl Scrub {
    /// Does one tick's share, and rests for `pause` after each pass.
    pub fn tick(
        &mut self,
        store: &Contents,
        now: Duration,
        pause: Duration,
    ) -> Result<(), StoreError> {
        self.debt_bytes = self.debt_bytes.saturating_sub(BYTES_PER_TICK);
        let mut opened = Vec::new();
        while now >= self.resume_at {
            let Some(page) = store.page(self.page) else {
                (self.page, self.resume_at) = (0, now + pause);
                break;
            };
            for (_, value) in page.entries().skip(self.entry) {
                if self.debt_bytes >= BYTES_PER_TICK {
                    return Ok(());
                }
                opened.clear();
                value.append_to(&mut opened)?;
                self.debt_bytes += value.size() + BYTES_PER_VALUE;
                self.entry += 1;
            }
            (self.page, self.entry) = (self.page + 1, 0);
        }
        Ok(())
    }
}
