//! Listing the keys a few at a time, in the order of their hashes.

use std::ops::ControlFlow;

use super::Contents;

/// A cursor leaves out this many of a hash's bits, so that a client may keep it in a double.
const SPARE_BITS: u32 = 16;

impl Contents {
    /// Shows `visit` the keys from `cursor` on, until it breaks or `max_pages` have been searched.
    /// Returns the cursor to go on from. A scan starts at 0, and has ended when it returns 0.
    ///
    /// A cursor is a position among the hashes, so it holds in any store with the same page key,
    /// whatever has changed. A scan meets each key that was there throughout, and none twice.
    pub fn scan<'a>(
        &'a self,
        mut cursor: u64,
        max_pages: usize,
        mut visit: impl FnMut(&'a [u8]) -> ControlFlow<()>,
    ) -> u64 {
        const END: u64 = 1 << (64 - SPARE_BITS);
        let mut ahead = Vec::new();
        for _ in 0..max_pages.max(1) {
            if cursor >= END {
                break;
            }
            let page = self.index.page_of(cursor << SPARE_BITS);
            let keys = page.records.iter().map(|record| (record.hash >> SPARE_BITS, &*record.key));
            ahead.clear();
            ahead.extend(keys.filter(|&(position, _)| position >= cursor));
            ahead.sort_unstable();
            let mut has_enough = false;
            // No cursor lies between keys of one position.
            for alike in ahead.chunk_by(|one, other| one.0 == other.0) {
                if has_enough {
                    return alike[0].0;
                }
                alike.iter().for_each(|&(_, key)| has_enough |= visit(key).is_break());
            }
            cursor = (page.id.last() >> SPARE_BITS) + 1;
            if has_enough {
                break;
            }
        }
        if cursor < END { cursor } else { 0 }
    }
}
