//! What a client may do.

use recipe_core::Entropy;
use recipe_core::cipher::{Cipher, Secret, TAG_BYTES};
use serde::{Deserialize, Serialize};

use crate::wire;

const SALT_BYTES: usize = 16;

/// A client's rights. The default is to do everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    /// It may not write.
    pub read_only: bool,
    /// If there are any, each key that it names has to start with one of them.
    pub prefixes: Vec<Vec<u8>>,
}

fn cipher(secret: &Secret, salt: &[u8; SALT_BYTES]) -> Cipher {
    Cipher::new(secret, &[b"client rights", salt])
}

impl Rights {
    pub(crate) fn seal(&self, secret: &Secret, entropy: &mut Entropy) -> Vec<u8> {
        let (salt, mut bytes) = (entropy.bytes(), wire::encode(self));
        let tag = cipher(secret, &salt).seal(0, &[], &mut bytes);
        [&salt[..], &bytes, &tag].concat()
    }

    pub(crate) fn open(sealed: &[u8], secret: &Secret) -> Option<Rights> {
        let (salt, rest) = sealed.split_first_chunk()?;
        let (bytes, &tag) = rest.split_last_chunk::<TAG_BYTES>()?;
        let mut bytes = bytes.to_vec();
        cipher(secret, salt).open(0, &[], &mut bytes, tag).ok()?;
        wire::decode(&bytes)
    }
}
