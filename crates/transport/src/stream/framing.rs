//! The byte stream: in each direction a preamble, then frames behind their lengths.

use crate::junk::Junk;

/// Turns away other protocols at their first bytes. The last byte is the version.
pub const PREAMBLE: &[u8] = b"\0recipe\x01";
pub const MAX_FRAME_BYTES: usize = 64 * 1024;
const LENGTH_BYTES: usize = size_of::<u32>();

/// Appends a frame of at most [`MAX_FRAME_BYTES`].
pub fn encode(frame: &[u8], output: &mut Vec<u8>) {
    output.extend_from_slice(&(frame.len() as u32).to_le_bytes());
    output.extend_from_slice(frame);
}

/// Finds the frames in a stream. It copies only those that straddle two reads.
#[derive(Default)]
pub struct Decoder {
    preamble_seen: usize,
    unfinished: Vec<u8>,
}

impl Decoder {
    /// Delivers every frame that `bytes` completes. After an error the stream is useless.
    pub fn feed(&mut self, bytes: &[u8], mut deliver: impl FnMut(&[u8])) -> Result<(), Junk> {
        let mut bytes = self.skip_preamble(bytes)?;
        while !self.unfinished.is_empty() && !bytes.is_empty() {
            let missing = encoded_length(&self.unfinished)? - self.unfinished.len();
            let (part, rest) = bytes.split_at(missing.min(bytes.len()));
            self.unfinished.extend_from_slice(part);
            bytes = rest;
            if self.unfinished.len() == encoded_length(&self.unfinished)? {
                deliver(&self.unfinished[LENGTH_BYTES..]);
                self.unfinished.clear();
            }
        }
        while let Some((encoded, rest)) = bytes.split_at_checked(encoded_length(bytes)?) {
            deliver(&encoded[LENGTH_BYTES..]);
            bytes = rest;
        }
        self.unfinished.extend_from_slice(bytes);
        Ok(())
    }

    pub fn is_within_frame(&self) -> bool {
        !self.unfinished.is_empty()
    }

    fn skip_preamble<'b>(&mut self, bytes: &'b [u8]) -> Result<&'b [u8], Junk> {
        let expected = &PREAMBLE[self.preamble_seen..];
        let (start, rest) = bytes.split_at(expected.len().min(bytes.len()));
        if !expected.starts_with(start) {
            return Err(Junk::Foreign);
        }
        self.preamble_seen += start.len();
        Ok(rest)
    }
}

/// The size, with its prefix, of the frame that `bytes` begins; or the size of the prefix, while
/// that is incomplete.
fn encoded_length(bytes: &[u8]) -> Result<usize, Junk> {
    let Some(&prefix) = bytes.first_chunk() else {
        return Ok(LENGTH_BYTES);
    };
    match u32::from_le_bytes(prefix) as usize {
        length @ 1..=MAX_FRAME_BYTES => Ok(LENGTH_BYTES + length),
        0 => Err(Junk::Truncated),
        _ => Err(Junk::Oversized),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(stream: &[u8], read_bytes: usize) -> Result<Vec<Vec<u8>>, Junk> {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for bytes in stream.chunks(read_bytes) {
            decoder.feed(bytes, |frame| frames.push(frame.to_vec()))?;
        }
        Ok(frames)
    }

    #[test]
    fn frames_survive_any_split() {
        let frames = [1, 3, 4, 300, MAX_FRAME_BYTES, 2].map(|length| vec![length as u8; length]);
        let mut stream = PREAMBLE.to_vec();
        frames.iter().for_each(|frame| encode(frame, &mut stream));
        for read_bytes in (1..40).chain([1000, MAX_FRAME_BYTES, stream.len()]) {
            assert_eq!(decode(&stream, read_bytes).unwrap(), frames);
        }
    }

    #[test]
    fn junk_is_refused_at_its_first_byte() {
        assert!(decode(b"G", 1).is_err());
    }

    #[test]
    fn impossible_lengths_are_refused_before_any_payload() {
        for length in [0, MAX_FRAME_BYTES as u32 + 1, u32::MAX] {
            let stream = [PREAMBLE, &length.to_le_bytes()].concat();
            for read_bytes in 1..=stream.len() {
                assert!(decode(&stream, read_bytes).is_err());
            }
        }
    }
}
