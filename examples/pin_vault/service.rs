//! What the replicas run.
//!
//! | Command | Reply |
//! |---|---|
//! | `DEPOSIT name pin secret` | 1, or 0 if the name is taken |
//! | `OPEN name pin` | The secret; or, for a wrong PIN, how many guesses are left |
//! | `GUESSES name` | How many guesses are left |
//!
//! The last two give nil for a name with no deposit. The right PIN restores all the guesses. The last
//! wrong one destroys the secret, and the name stays taken.

use recipe_sdk::prelude::*;

/// How many wrong guesses in a row destroy a secret.
pub const GUESSES: u8 = 3;

const USAGE: &str = "ERR use DEPOSIT name pin secret, OPEN name pin, or GUESSES name";

/// It has no fields: a service keeps all its state in the store.
pub struct PinVault;

impl Service for PinVault {
    fn name(&self) -> &str {
        "pin-vault"
    }

    fn access(&self, command: Command) -> Access {
        // Even a right guess is a write, so no guess is judged before it is on a quorum's disks.
        if command.is("DEPOSIT") || command.is("OPEN") {
            Access::Write
        } else if command.is("GUESSES") {
            Access::Read
        } else {
            Access::None
        }
    }

    fn read(&self, command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
        match command.exactly() {
            Some([name]) if command.is("GUESSES") => match Keys::of(name).guesses_left(store)? {
                Some(left) => reply.integer(left.into()),
                None => reply.nil(),
            },
            _ => reply.error(USAGE),
        }
        Ok(())
    }

    fn write(&self, command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        if let (true, Some([name, pin, secret])) = (command.is("DEPOSIT"), command.exactly()) {
            let is_new = deposit(&Keys::of(name), pin, secret, store)?;
            reply.integer(is_new.into());
        } else if let (true, Some([name, pin])) = (command.is("OPEN"), command.exactly()) {
            open(&Keys::of(name), pin, store, reply)?;
        } else {
            reply.error(USAGE);
        }
        Ok(())
    }
}

/// Where one deposit lies in the store.
struct Keys {
    guesses: Vec<u8>,
    pin: Vec<u8>,
    secret: Vec<u8>,
}

impl Keys {
    fn of(name: &[u8]) -> Keys {
        let key = |part: &str| [part.as_bytes(), b":", name].concat();
        Keys { guesses: key("guesses"), pin: key("pin"), secret: key("secret") }
    }

    fn guesses_left(&self, store: &Contents) -> Result<Option<u8>, StoreError> {
        Ok(store.get_vec(&self.guesses)?.and_then(|value| value.first().copied()))
    }
}

fn deposit(keys: &Keys, pin: &[u8], secret: &[u8], store: &mut Writer) -> Result<bool, StoreError> {
    if store.get(&keys.guesses).is_some() {
        return Ok(false);
    }
    store.set(&keys.guesses, &[GUESSES])?;
    store.set(&keys.pin, pin)?;
    store.set(&keys.secret, secret)?;
    Ok(true)
}

fn open(keys: &Keys, guess: &[u8], store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
    let Some(left) = keys.guesses_left(store)? else {
        reply.nil();
        return Ok(());
    };
    if let (Some(pin), Some(secret)) = (store.get(&keys.pin), store.get(&keys.secret))
        && pin.to_vec()? == guess
    {
        let secret = secret.to_vec()?;
        store.set(&keys.guesses, &[GUESSES])?;
        reply.bytes(&secret);
        return Ok(());
    }
    let left = left.saturating_sub(1);
    store.set(&keys.guesses, &[left])?;
    if left == 0 {
        store.remove(&keys.pin);
        store.remove(&keys.secret);
    }
    reply.integer(left.into());
    Ok(())
}
