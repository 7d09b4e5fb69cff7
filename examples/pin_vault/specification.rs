//! What the vault should do, said as simply as possible, for the simulator to hold it to.

use std::collections::BTreeMap;

use recipe_sdk::prelude::*;

use super::service::{GUESSES, PinVault};

struct Deposit {
    pin: Vec<u8>,
    secret: Vec<u8>,
    wrong_guesses: u8,
}

#[derive(Default)]
pub struct Deposits(BTreeMap<Vec<u8>, Deposit>);

impl Specification for Deposits {
    fn service() -> impl Service {
        PinVault
    }

    /// Few names and PINs, so that commands meet. The simulator sees to it that no host sees "secret".
    fn draw(random: &mut Entropy) -> Vec<String> {
        let (name, pin) = (random.within(0..12).to_string(), random.within(0..2).to_string());
        match random.within(0..8) {
            0 => vec!["DEPOSIT".into(), name, pin, format!("secret {}", random.within(0..1000))],
            1..4 => vec!["OPEN".into(), name, pin],
            _ => vec!["GUESSES".into(), name],
        }
    }

    fn expect(&mut self, command: Command, reply: Reply) {
        let words: Vec<_> = command.arguments().map(<[u8]>::to_vec).collect();
        match (&words[..], self.0.get_mut(&words[0])) {
            ([name, pin, secret], None) => {
                let deposit =
                    Deposit { pin: pin.clone(), secret: secret.clone(), wrong_guesses: 0 };
                self.0.insert(name.clone(), deposit);
                reply.integer(1);
            }
            ([_, _, _], Some(_)) => reply.integer(0),
            (_, None) => reply.nil(),
            ([_, guess], Some(deposit))
                if *guess == deposit.pin && deposit.wrong_guesses < GUESSES =>
            {
                deposit.wrong_guesses = 0;
                reply.bytes(&deposit.secret);
            }
            (words, Some(deposit)) => {
                deposit.wrong_guesses =
                    GUESSES.min(deposit.wrong_guesses + u8::from(words.len() == 2));
                reply.integer((GUESSES - deposit.wrong_guesses).into());
            }
        }
    }
}

#[test]
fn the_vault_conforms() {
    service_conformance::<recipe_sdk::protocols::Raft, Deposits>();
}
