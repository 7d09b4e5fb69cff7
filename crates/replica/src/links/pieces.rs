//! Carries frames that are longer than the transport's, as handshakes and charters can be.
//!
//! Pieces prove nothing: the whole is checked like any other frame. If one is lost so is the whole,
//! which its sender repeats anyway.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use recipe_core::transport::Route;

/// No sealed frame and no greeting starts with this.
const FIRST_BYTE: u8 = 0xF2;
const HEADER_BYTES: usize = 4;
/// Above the largest evidence together with the largest charter, and two of those charters.
const MAX_WHOLE_BYTES: usize = 192 << 10;
const MAX_INCOMPLETE: usize = 64;

struct Incomplete {
    /// The route, and the whole's serial number and count of pieces.
    name: (Route, u8, u8),
    pieces: BTreeMap<u8, Vec<u8>>,
}

pub(super) struct Pieces {
    frame_bytes: usize,
    serial: u8,
    outgoing: VecDeque<(Route, Bytes)>,
    incomplete: VecDeque<Incomplete>,
}

impl Pieces {
    pub fn new(frame_bytes: usize) -> Self {
        Pieces { frame_bytes, serial: 0, outgoing: VecDeque::new(), incomplete: VecDeque::new() }
    }

    /// The next piece, or else the next frame from `source`, which is cut up if it is too long.
    pub fn next(
        &mut self,
        source: impl FnOnce() -> Option<(Route, Bytes)>,
    ) -> Option<(Route, Bytes)> {
        if self.outgoing.is_empty() {
            let (route, frame) = source()?;
            if frame.len() <= self.frame_bytes {
                return Some((route, frame));
            }
            self.serial = self.serial.wrapping_add(1);
            let parts = frame.chunks(self.frame_bytes - HEADER_BYTES);
            let count = parts.len() as u8;
            self.outgoing.extend(parts.zip(0..count).map(|(part, place)| {
                (route, [&[FIRST_BYTE, self.serial, count, place], part].concat().into())
            }));
        }
        self.outgoing.pop_front()
    }

    /// Returns a frame that is no piece as it is, and a whole once its last piece has come.
    pub fn join<'a>(&mut self, route: Route, frame: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let [FIRST_BYTE, serial, count, place, ref part @ ..] = *frame else {
            return Some(frame.into());
        };
        if place >= count || part.len() * usize::from(count) > MAX_WHOLE_BYTES {
            return None;
        }
        // A route has one whole under way, so that nobody fills the table through one connection.
        let name = (route, serial, count);
        let held = self.incomplete.iter().position(|whole| whole.name.0 == route);
        let held = held.and_then(|at| self.incomplete.remove(at)).filter(|it| it.name == name);
        let mut whole = held.unwrap_or(Incomplete { name, pieces: BTreeMap::new() });
        whole.pieces.insert(place, part.into());
        if whole.pieces.len() == usize::from(count) {
            return Some(whole.pieces.into_values().flatten().collect());
        }
        self.incomplete.truncate(MAX_INCOMPLETE - 1);
        self.incomplete.push_front(whole);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUTE: Route = Route::Return(0);

    fn cut(pieces: &mut Pieces, whole: &[u8]) -> Vec<Bytes> {
        let mut source = Some((ROUTE, Bytes::copy_from_slice(whole)));
        std::iter::from_fn(|| Some(pieces.next(|| source.take())?.1)).collect()
    }

    #[test]
    fn frames_arrive_whole_in_any_order_and_after_a_loss() {
        let mut pieces = Pieces::new(4096);
        for length in [1, 4096, 4097, 8184, 8185, 150_000] {
            let whole: Vec<u8> = (0..length).map(|place| (place % 241) as u8).collect();
            let (lossy, again) = (cut(&mut pieces, &whole), cut(&mut pieces, &whole));
            assert!(again.iter().all(|piece| piece.len() <= 4096));
            let arriving = lossy.iter().skip(1).chain(again.iter().rev());
            let joined: Vec<_> = arriving.filter_map(|piece| pieces.join(ROUTE, piece)).collect();
            assert_eq!(joined, [whole]);
        }
    }

    #[test]
    fn pieces_that_never_complete_do_not_pile_up() {
        let mut pieces = Pieces::new(4096);
        for (route, place) in (0..300).flat_map(|route| (1..=255).map(move |place| (route, place)))
        {
            let piece = [&[FIRST_BYTE, 0, 255, place][..], &[0; 700]].concat();
            assert!(pieces.join(Route::Return(route), &piece).is_none());
        }
        let held = pieces.incomplete.iter().flat_map(|whole| whole.pieces.values()).map(Vec::len);
        assert!(held.sum::<usize>() <= MAX_INCOMPLETE * MAX_WHOLE_BYTES);
    }
}
