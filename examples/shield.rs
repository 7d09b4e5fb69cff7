//! The shield alone, with no cluster: Alice sends orders to Bob through a network that cheats.
//!
//! ```sh
//! cargo run --example shield
//! ```

use recipe_sdk::Entropy;
use recipe_sdk::shield::{Channel, Delivery, Header, Receiver, Sender};

fn main() {
    let channel = Channel { link: 1, from: 1, to: 2, lane: 0 };
    let (mut alice, key) = Sender::new(channel, &mut Entropy::from_system());
    // The key must reach Bob over a path that both trust. Replicas use their attested handshake.
    let mut bob = Receiver::new(key, Delivery::Latest);
    let mut deliver = |what: &str, frame: &[u8]| match bob.verify(frame) {
        Ok(Some(order)) => println!("{what}: accepted {:?}", String::from_utf8_lossy(&order)),
        Ok(None) => println!("{what}: held until its turn"),
        Err(rejection) => println!("{what}: refused, because {rejection}"),
    };

    let first = alice.shield(b"pay Carol 5");
    deliver("the first order", &first);
    deliver("the same again", &first);

    // Knowing the text, the network flips just the bits that would turn the 1 into a 9.
    let second = alice.shield(b"pay Carol 1");
    let mut forgery = second.clone();
    forgery[Header::BYTES + "pay Carol ".len()] ^= b'1' ^ b'9';
    deliver("the second, altered", &forgery);
    deliver("the second, intact", &second);
}
