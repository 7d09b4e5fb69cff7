//! Putting frames together from their pieces, in bounded memory.

use std::collections::VecDeque;
use std::net::SocketAddrV4;

use recipe_core::transport::Dropped;

use super::packet::Piece;

/// A sender emits a frame's pieces together, so few frames are unfinished except through loss.
const MAX_UNFINISHED: usize = 64;
const REMEMBERED_PIECES: usize = 4096;

/// A frame's sender and number.
type FrameId = (SocketAddrV4, u64);

pub struct Assembly {
    unfinished: VecDeque<Unfinished>,
    /// Recent pieces with their offsets, each in the one place that it maps to. A repeat that is
    /// forgotten here is refused by the shield.
    seen: Box<[Option<(FrameId, u16)>]>,
}

struct Unfinished {
    id: FrameId,
    bytes: Vec<u8>,
    missing_bytes: usize,
}

impl Assembly {
    pub fn new() -> Self {
        Assembly { unfinished: VecDeque::new(), seen: vec![None; REMEMBERED_PIECES].into() }
    }

    /// Takes a piece, and delivers its frame if that is now whole.
    pub fn add(
        &mut self,
        from: SocketAddrV4,
        piece: Piece<'_>,
        dropped: &mut Dropped,
        deliver: impl FnOnce(&[u8]),
    ) {
        let (id, length) = ((from, piece.frame), usize::from(piece.frame_bytes));
        let offset = usize::from(piece.offset);
        // At the smallest MTU a frame has eight pieces, each longer than 512 bytes.
        let place = (piece.frame as usize).wrapping_mul(8).wrapping_add(offset / 512);
        let key = Some((id, piece.offset));
        if std::mem::replace(&mut self.seen[place % REMEMBERED_PIECES], key) == key {
            dropped.duplicated += 1;
            return;
        }
        if piece.bytes.len() == length {
            return deliver(piece.bytes);
        }
        let is_its_frame = |frame: &Unfinished| frame.id == id && frame.bytes.len() == length;
        let place = self.unfinished.iter().rposition(is_its_frame).unwrap_or_else(|| {
            if self.unfinished.len() == MAX_UNFINISHED {
                self.unfinished.pop_front();
                dropped.truncated += 1;
            }
            self.unfinished.push_back(Unfinished {
                id,
                bytes: vec![0; length],
                missing_bytes: length,
            });
            self.unfinished.len() - 1
        });
        let frame = &mut self.unfinished[place];
        frame.bytes[offset..][..piece.bytes.len()].copy_from_slice(piece.bytes);
        // Pieces that overlap make a wrong frame, which fails its seal like any other forgery.
        frame.missing_bytes = frame.missing_bytes.saturating_sub(piece.bytes.len());
        if frame.missing_bytes == 0 {
            deliver(&frame.bytes);
            self.unfinished.remove(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds in pieces of three-piece frames, each as its sender, frame and place.
    fn assemble(pieces: impl IntoIterator<Item = (u8, u64, u16)>) -> (Vec<Vec<u8>>, Dropped) {
        let (mut assembly, mut frames, mut dropped) =
            (Assembly::new(), Vec::new(), Dropped::default());
        for (sender, frame, place) in pieces {
            let from = SocketAddrV4::new([192, 0, 2, sender].into(), 7500);
            let bytes = &[10 * sender + place as u8; 1000];
            let piece = Piece { frame, frame_bytes: 3000, offset: 1000 * place, bytes };
            assembly.add(from, piece, &mut dropped, |frame| frames.push(frame.to_vec()));
            assert!(assembly.unfinished.len() <= MAX_UNFINISHED);
        }
        (frames, dropped)
    }

    fn frame_of(sender: u8) -> Vec<u8> {
        (0..3).flat_map(|place| [10 * sender + place; 1000]).collect()
    }

    #[test]
    fn pieces_may_come_in_any_order_twice_and_among_those_of_others() {
        let pieces = [
            (1, 5, 2),
            (1, 5, 2),
            (2, 5, 0),
            (1, 5, 0),
            (2, 5, 1),
            (2, 5, 2),
            (1, 5, 1),
            (1, 5, 1),
        ];
        let dropped = Dropped { duplicated: 2, ..Default::default() };
        assert_eq!(assemble(pieces), (vec![frame_of(2), frame_of(1)], dropped));
    }

    #[test]
    fn frames_that_never_finish_make_room() {
        let pieces = (0..1000).map(|frame| (1, frame, 0)).chain((0..3).map(|place| (2, 0, place)));
        let dropped = Dropped { truncated: 1001 - MAX_UNFINISHED as u64, ..Default::default() };
        assert_eq!(assemble(pieces), (vec![frame_of(2)], dropped));
    }
}
